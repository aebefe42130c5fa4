find_package(nlohmann_json REQUIRED)
pkg_check_modules(rapidjson REQUIRED RapidJSON)
pkg_check_modules(libyaml REQUIRED IMPORTED_TARGET yaml-0.1)

headgate_library(openapi_tree tree shared_text nlohmann_json::nlohmann_json PkgConfig::libyaml)
if(HEADGATE_SANITIZE)
  # RapidJSON 1.1 tests for room by adding to the null pointer of a stack that is still empty.
  target_compile_options(openapi_tree PRIVATE -fno-sanitize=pointer-overflow)
endif()
headgate_library(openapi_convert convert openapi_tree shared_routing)
headgate_library(openapi_merge merge openapi_convert)
headgate_unit_tests(openapi openapi_merge)
headgate_fuzzer(openapi openapi_merge)
