#pragma once

#include "ngx_module/nginx/nginx.hpp"

extern "C" ngx_module_t ngx_http_headgate_edge_module;
