#include "control_plane/docs/assets/assets.hpp"

#include <cstdint>

// The assembler includes the files: as string literals their two megabytes would slow down the
// compiler and every linter.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name being declared
// clang-format off
#define HEADGATE_ASSET(symbol, folder, file)                                    \
    asm(".pushsection .rodata\n"                                                \
        #symbol ": .incbin \"" folder "/" file "\"\n"                           \
        "1: .balign 4\n"                                                        \
        #symbol "_size: .int 1b - " #symbol "\n"                                \
        ".popsection");                                                         \
    extern "C" [[gnu::visibility("hidden")]] const char symbol[];               \
    extern "C" [[gnu::visibility("hidden")]] const std::uint32_t symbol##_size; \
    const headgate::docs::Asset symbol##_asset{file, {symbol, symbol##_size}};
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

HEADGATE_ASSET(page_html, HEADGATE_PAGE_DIR, "index.html")
HEADGATE_ASSET(page_style, HEADGATE_PAGE_DIR, "page.css")
HEADGATE_ASSET(page_script, HEADGATE_PAGE_DIR, "page.js")
HEADGATE_ASSET(account_script, HEADGATE_PAGE_DIR, "account.js")
HEADGATE_ASSET(swagger_style, HEADGATE_SWAGGER_DIR, "swagger-ui.css")
HEADGATE_ASSET(swagger_script, HEADGATE_SWAGGER_DIR, "swagger-ui-bundle.js")
HEADGATE_ASSET(oauth_html, HEADGATE_SWAGGER_DIR, "oauth2-redirect.html")
HEADGATE_ASSET(oauth_script, HEADGATE_SWAGGER_DIR, "oauth2-redirect.js")
HEADGATE_ASSET(swagger_license, HEADGATE_SWAGGER_DIR, "LICENSE")
HEADGATE_ASSET(swagger_notice, HEADGATE_SWAGGER_DIR, "NOTICE")
HEADGATE_ASSET(bundled_licenses, HEADGATE_SWAGGER_DIR, "swagger-ui-bundle.js.LICENSE.txt")

namespace headgate::docs {

std::span<const Asset> assets() {
    static const Asset all[] = {page_html_asset,        page_style_asset,      page_script_asset,
                                swagger_style_asset,    swagger_script_asset,  oauth_html_asset,
                                oauth_script_asset,     swagger_license_asset, swagger_notice_asset,
                                bundled_licenses_asset, account_script_asset};
    return all;
}

}  // namespace headgate::docs
