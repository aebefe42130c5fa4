#include "control_plane/openapi/convert/path_template.hpp"

#include <algorithm>

#include "shared/text/invalid_input.hpp"

namespace headgate::openapi {

PathTemplate PathTemplate::parse(std::string_view text) {
    PathTemplate path;
    std::string variable;
    int open_braces = 0;  // routers' patterns nest them: {year:[0-9]{4}}
    for (const char letter : text) {
        const bool was_open = open_braces > 0;
        open_braces += letter == '{' ? 1 : letter == '}' && was_open ? -1 : 0;
        if (!was_open && open_braces > 0) {
            continue;
        }
        if (was_open && open_braces == 0) {
            path.variables.push_back(std::move(variable));
            path.literals.emplace_back();
            variable.clear();
        } else {
            (open_braces > 0 ? variable : path.literals.back()) += letter;
        }
    }
    if (path.variables.size() > max_path_variables) {
        throw InvalidInput("a path has more than {} variables", max_path_variables);
    }
    if (open_braces > 0) {
        path.literals.back() += "%7B" + variable;
    }
    return path;
}

std::string PathTemplate::text() const {
    std::string text = literals.front();
    for (std::size_t i = 0; i < variables.size(); ++i) {
        text += '{' + variables[i] + '}' + literals[i + 1];
    }
    return text;
}

std::string PathTemplate::shape(std::string_view filler) const {
    std::string text = literals.front();
    for (std::size_t i = 1; i < literals.size(); ++i) {
        text.append(filler).append(literals[i]);
    }
    return text;
}

PathTemplate PathTemplate::followed_by(const PathTemplate& tail) const {
    PathTemplate whole{literals, {}};
    for (std::string name : variables) {
        while (std::ranges::count(tail.variables, name) +
                   std::ranges::count(whole.variables, name) >
               0) {
            name += '_';
        }
        whole.variables.push_back(std::move(name));
    }
    whole.literals.back() += tail.literals.front();
    whole.literals.insert(whole.literals.end(), tail.literals.begin() + 1, tail.literals.end());
    whole.variables.insert(whole.variables.end(), tail.variables.begin(), tail.variables.end());
    return whole;
}

Json plain_path_parameter(const std::string& name) {
    return {{"name", name},
            {"in", "path"},
            {"required", true},
            {"schema", Json::object({{"type", "string"}})}};
}

}  // namespace headgate::openapi
