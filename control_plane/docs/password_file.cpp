#include "control_plane/docs/password_file.hpp"

#include <array>

#include <openssl/sha.h>

#include "control_plane/system/secrets.hpp"

namespace headgate::docs {

void write_password_file(const Path& file, const std::map<std::string, std::string>& users) {
    if (users.empty()) {
        std::filesystem::remove(file);
        return;
    }
    constexpr std::size_t salt_length = 16;
    std::string text;
    for (const auto& [name, password] : users) {
        const std::string salt = random_hex(salt_length / 2);
        const std::string salted = password + salt;
        std::array<unsigned char, SHA_DIGEST_LENGTH + salt_length> hash{};
        SHA1(reinterpret_cast<const unsigned char*>(salted.data()), salted.size(), hash.data());
        salt.copy(reinterpret_cast<char*>(hash.data()) + SHA_DIGEST_LENGTH, salt_length);
        text += name + ":{SSHA}" + to_base64(std::string(hash.begin(), hash.end())) + '\n';
    }
    replace_file(file, text, 0644);  // for nginx's workers; the folder keeps others out
}

}  // namespace headgate::docs
