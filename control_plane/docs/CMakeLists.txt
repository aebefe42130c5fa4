pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_program(NPM npm REQUIRED)

set(page_dir ${CMAKE_CURRENT_SOURCE_DIR}/ui)
set(swagger_dir ${CMAKE_CURRENT_BINARY_DIR}/node_modules/swagger-ui-dist)
add_custom_command(
  OUTPUT swagger-ui.stamp
  DEPENDS ${page_dir}/package.json ${page_dir}/package-lock.json
  COMMAND ${CMAKE_COMMAND} -E copy ${page_dir}/package.json ${page_dir}/package-lock.json .
  COMMAND ${NPM} ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch swagger-ui.stamp
  COMMENT "Installing Swagger UI from npm"
  VERBATIM)

headgate_library(docs_assets assets)
file(GLOB page_files CONFIGURE_DEPENDS ${page_dir}/*)
set_target_properties(docs_assets PROPERTIES UNITY_BUILD OFF)
set_source_files_properties(assets/assets.cpp PROPERTIES
  OBJECT_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/swagger-ui.stamp;${page_files}")
target_compile_definitions(docs_assets PRIVATE
  HEADGATE_PAGE_DIR="${page_dir}" HEADGATE_SWAGGER_DIR="${swagger_dir}")

headgate_library(control_docs . control_settings openapi_merge docs_assets
  ZLIB::ZLIB PkgConfig::xxhash)
headgate_unit_tests(docs control_docs)
