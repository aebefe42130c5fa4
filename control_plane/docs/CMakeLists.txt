pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

headgate_page(docs_assets swagger-ui-dist)
headgate_library(control_docs . control_settings openapi_merge docs_assets
  ZLIB::ZLIB PkgConfig::xxhash)
headgate_unit_tests(docs control_docs)
