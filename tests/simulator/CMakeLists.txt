pkg_check_modules(lua REQUIRED IMPORTED_TARGET lua5.1)

headgate_library(simulator_parts . module_limiter PkgConfig::lua)
headgate_embed(simulator_parts redis_lua tests/simulator/redis.lua)
target_compile_options(simulator_parts PRIVATE -O2)

add_executable(simulator cli/main.cpp)
target_link_libraries(simulator PRIVATE simulator_parts)
