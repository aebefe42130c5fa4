#include "control_plane/openapi/tree/read.hpp"

#include "shared/text/invalid_input.hpp"

namespace headgate::openapi {

Json read_tree(std::string_view text) {
    if (text.starts_with("\xEF\xBB\xBF")) {
        text.remove_prefix(3);
    }
    const std::size_t start = text.find_first_not_of(" \t\r\n");
    if (start == std::string_view::npos) {
        throw InvalidInput("the document is empty");
    }
    if (text[start] == '<') {
        throw InvalidInput("this is a web page or XML, not JSON or YAML");
    }
    return text[start] == '{' ? read_json(text) : read_yaml(text);
}

}  // namespace headgate::openapi
