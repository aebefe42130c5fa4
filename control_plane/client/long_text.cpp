#include "control_plane/client/long_text.hpp"

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace headgate {

void LongText::append(std::string_view text) {
    constexpr std::size_t most_bytes_in_memory = 1 << 20;
    latest_ += text;
    const std::size_t size = latest_.size();
    if (size < most_bytes_in_memory) {
        return;
    }
    if (!std::exchange(has_tried_file_, true)) {
        earlier_.reset(std::tmpfile());
    }
    std::FILE* file = earlier_.get();
    if (file == nullptr) {
        return;  // as in a container whose root is read-only
    }
    if (std::fwrite(&size, sizeof(size), 1, file) != 1 ||
        std::fwrite(latest_.data(), size, 1, file) != 1 || std::fflush(file) != 0) {
        throw std::system_error(errno, std::generic_category(),
                                "cannot keep long output in a temporary file");
    }
    latest_.clear();
}

void LongText::for_each_piece(const std::function<void(std::string_view)>& take) const {
    if (std::FILE* file = earlier_.get()) {
        bool readable = std::fseek(file, 0, SEEK_SET) == 0;
        for (std::size_t size = 0; readable && std::fread(&size, sizeof(size), 1, file) == 1;) {
            std::string piece(size, '\0');
            readable = std::fread(piece.data(), size, 1, file) == 1;
            take(readable ? piece : "");
        }
        if (!readable || std::ferror(file) != 0) {
            throw std::runtime_error("cannot read long output back from its temporary file");
        }
    }
    take(latest_);
}

}  // namespace headgate
