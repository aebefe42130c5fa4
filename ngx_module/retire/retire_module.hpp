#pragma once

#include "ngx_module/nginx/nginx.hpp"

extern "C" ngx_module_t ngx_http_headgate_retire_module;

// Lets the listeners that `headgate_retire` names change their address in a reload.
extern ngx_module_t ngx_headgate_listeners_module;
