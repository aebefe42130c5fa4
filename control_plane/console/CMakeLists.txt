headgate_page(console_assets uplot docs_assets)
headgate_library(control_console . control_api control_jwt console_assets)
target_compile_definitions(control_console PRIVATE HEADGATE_VERSION="${PROJECT_VERSION}")
headgate_embed(control_console presence_script lua/presence.lua)
