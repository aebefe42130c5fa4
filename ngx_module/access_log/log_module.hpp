#pragma once

#include "ngx_module/nginx/nginx.hpp"

extern ngx_module_t ngx_http_headgate_log_module;
