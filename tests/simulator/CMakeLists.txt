headgate_library(simulator_parts . module_limiter)
target_compile_options(simulator_parts PRIVATE -O2)

add_executable(simulator cli/main.cpp)
target_link_libraries(simulator PRIVATE simulator_parts)
