#pragma once

// Failures throw std::system_error, with the path in the message.

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace headgate {

using Path = std::filesystem::path;

class Descriptor {
public:
    explicit Descriptor(int number) : number_(number) {}
    ~Descriptor();
    Descriptor(Descriptor&& other) noexcept;
    Descriptor& operator=(Descriptor&&) = delete;

    [[nodiscard]] int number() const { return number_; }

private:
    int number_;
};

// With errno's text.
[[noreturn]] void throw_system_error(std::string_view action, const Path& path);

std::string read_file(const Path& path);
std::optional<std::string> read_file_if_present(const Path& path);

// A password or token, without the byte-order mark and the line end that an editor may add.
std::string read_secret(const Path& path);

enum class Durability : std::uint8_t {
    synced,
    cached,  // quick, and may not outlast a power cut
};

// Written beside its target, whose place it takes once it is whole. Otherwise it is removed.
class DraftFile {
public:
    DraftFile(const Path& target, mode_t mode);
    ~DraftFile();

    [[nodiscard]] const Path& path() const { return draft_; }
    void append(std::string_view text);
    void commit(Durability durability = Durability::synced);

private:
    Path target_;
    Path draft_;
    Descriptor file_;
    bool is_committed_ = false;
};

// All or nothing, also on a full disk or in a crash. No two versions have the same time.
void replace_file(const Path& path, std::string_view text, mode_t mode = 0600,
                  Durability durability = Durability::synced);

// Makes `to` a second name of `from`, in one step and with no need for room on the disk.
void link_over(const Path& from, const Path& to);

// The secret in this file, which is made at random if there is none.
std::string stored_secret(const Path& path);

// Held until the descriptor closes. Nothing if another process holds it.
std::optional<Descriptor> try_lock(const Path& folder);

}  // namespace headgate
