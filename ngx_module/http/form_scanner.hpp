#pragma once

// Many frameworks take the field `_method` of a POST's form for the request's method.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace headgate::http {

// In capitals. Empty unless it could stand in a request line that nginx accepts.
std::string method_in(std::string_view text);

// Nothing until a request names a method, and empty once it has named two.
using NamedMethod = std::optional<std::string>;

inline void add_method(NamedMethod& named, const std::string& method) {
    named = named.value_or(method) == method ? method : "";
}

// Finds that field while the form passes in pieces, and keeps only a few bytes of it.
class FormScanner {
public:
    // A request may claim both.
    struct Encodings {
        bool url = false;  // application/x-www-form-urlencoded
        bool multipart = false;
    };

    explicit FormScanner(Encodings encodings) : encodings_(encodings) {}

    // Whether these bytes have changed `method`. A value counts as soon as it spells a method,
    // since a service might act on a form that is cut short there.
    bool scan(std::string_view bytes);

    [[nodiscard]] const NamedMethod& method() const { return method_; }

private:
    enum class Part : std::uint8_t { other, name_end, headers, line_start, value };

    void scan_fields(std::string_view bytes);
    void scan_parts(std::string_view bytes);
    void step_in_part(char c);
    void take_field();
    void take_value(std::string_view value);

    Encodings encodings_;
    NamedMethod method_;

    std::string field_;         // as sent, while it may still be `_method`
    bool skips_field_ = false;  // it is another

    Part part_ = Part::other;
    std::uint64_t last_bytes_ = 0;  // the newest is the lowest
    std::string value_;
};

}  // namespace headgate::http
