#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>

namespace headgate {

// Output that can be written only once it is whole. Beyond a megabyte it waits in a temporary file
// without a name, if one can be made. Throws if that file fails.
class LongText {
public:
    void append(std::string_view text);

    // In order. No text that was appended is split.
    void for_each_piece(const std::function<void(std::string_view)>& take) const;

private:
    std::string latest_;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> earlier_{nullptr, std::fclose};
    bool has_tried_file_ = false;
};

}  // namespace headgate
