// RapidJSON's events, which come at several times the speed of nlohmann's.

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <vector>

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include "control_plane/openapi/tree/read.hpp"
#include "shared/text/invalid_input.hpp"

namespace headgate::openapi {
namespace {

template <typename Integer>
bool read_integer(std::string_view text, Integer& integer) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), integer);
    return error == std::errc() && end == text.end();
}

// The parser lets "\uDC00" through, as bytes that are not UTF-8.
std::string checked_text(std::string_view text) {
    for (std::size_t at = 0; (at = text.find('\xED', at)) != std::string_view::npos;) {
        if (static_cast<unsigned char>(text.at(++at)) >= 0xA0) {
            throw InvalidInput("not valid JSON: a string has half of a surrogate pair");
        }
    }
    return std::string(text);
}

// Stops the parser at the first event that passes a limit.
class JsonReader : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonReader> {
public:
    explicit JsonReader(Json& root) : root_(root) {}

    bool Null() { return add(nullptr); }
    bool Bool(bool value) { return add(value); }
    bool String(const char* text, std::size_t size, bool /*copy*/) {
        return add(checked_text({text, size}));
    }

    bool RawNumber(const char* digits, std::size_t size, bool /*copy*/) {
        const std::string text(digits, size);
        if (std::uint64_t natural = 0; read_integer(text, natural)) {
            return add(natural);
        }
        if (std::int64_t negative = 0; read_integer(text, negative)) {
            return add(negative);
        }
        // .NET writes its largest double rounded up, and so out of range.
        constexpr double largest = std::numeric_limits<double>::max();
        return add(std::clamp(std::strtod(text.c_str(), nullptr), -largest, largest));
    }

    bool StartObject() { return open(Json::object()); }
    bool StartArray() { return open(Json::array()); }
    bool EndObject(std::size_t /*size*/) { return close(); }
    bool EndArray(std::size_t /*size*/) { return close(); }
    bool Key(const char* text, std::size_t size, bool /*copy*/) {
        key_ = checked_text({text, size});
        return true;
    }

private:
    Json& place(Json&& value) {
        if (++values_ > max_values) {
            throw InvalidInput("the document has more than {} values", max_values);
        }
        if (open_.empty()) {
            return root_ = std::move(value);
        }
        Json& parent = *open_.back();
        return parent.is_array()
                   ? parent.emplace_back(std::move(value))
                   : parent.get_ref<Json::object_t&>()[std::move(key_)] = std::move(value);
    }

    bool add(Json&& value) {
        place(std::move(value));
        return true;
    }

    bool open(Json&& container) {
        if (open_.size() == max_depth) {
            throw InvalidInput("the document is nested more than {} deep", max_depth);
        }
        open_.push_back(&place(std::move(container)));
        return true;
    }

    bool close() {
        open_.pop_back();
        return true;
    }

    Json& root_;
    std::vector<Json*> open_;
    std::string key_;
    std::size_t values_ = 0;
};

}  // namespace

Json read_json(std::string_view text) {
    constexpr unsigned flags = rapidjson::kParseValidateEncodingFlag |
                               rapidjson::kParseNumbersAsStringsFlag |
                               rapidjson::kParseCommentsFlag;
    Json root;
    JsonReader reader(root);
    rapidjson::MemoryStream stream(text.data(), text.size());
    if (const auto result = rapidjson::Reader().Parse<flags>(stream, reader); result.IsError()) {
        throw InvalidInput("not valid JSON: line {}: {}",
                           std::ranges::count(text.substr(0, result.Offset()), '\n') + 1,
                           rapidjson::GetParseError_En(result.Code()));
    }
    return root;
}

}  // namespace headgate::openapi
