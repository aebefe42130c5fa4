include(${PROJECT_SOURCE_DIR}/cmake/Nginx.cmake)

headgate_library(module_nginx nginx nginx_headers)
headgate_library(module_redis redis module_nginx shared_redis)
headgate_library(module_gateway gateway module_nginx shared_routing shared_callers)

headgate_library(module_core core shared_callers)
# Nearly every request runs through this code, and the simulator many millions of times.
target_compile_options(module_core PRIVATE -O2)
headgate_unit_tests(core module_core simulator_parts)
headgate_library(module_callers callers module_core shared_callers shared_redis)
headgate_embed(module_callers usage_lua lua/usage.lua)
headgate_unit_tests(module_callers module_callers)
headgate_fuzzer(spool module_callers)
headgate_library(module_adaptive adaptive module_core)
target_compile_options(module_adaptive PRIVATE -O2)
headgate_unit_tests(adaptive module_adaptive)
headgate_library(module_http http module_adaptive module_callers module_redis)

add_library(ngx_http_headgate_module MODULE modules.cpp)
set_target_properties(ngx_http_headgate_module PROPERTIES PREFIX "")
target_link_libraries(ngx_http_headgate_module PRIVATE module_gateway module_http)
