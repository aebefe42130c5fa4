#pragma once

#include <cstdint>

#include "control_plane/docs/assets/assets.hpp"

// Defines the Asset `SYMBOL_asset`. The assembler includes the file: as string literals, megabytes
// would slow down the compiler and every linter.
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
