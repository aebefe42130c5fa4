#include "control_plane/settings/listener_settings.hpp"

#include "control_plane/settings/certificates.hpp"
#include "control_plane/settings/settings.hpp"
#include "control_plane/settings/values.hpp"

namespace headgate {
namespace {

constexpr std::size_t max_certificates = 1000;

bool share_a_port(const SocketAddress& a, const SocketAddress& b) {
    return a.port == b.port && (a.ip == b.ip || a.ip.is_unspecified() || b.ip.is_unspecified());
}

KeyPair read_key_pair(const Field& section, const Path& folder) {
    section.allow_only({"certificate", "key"});
    KeyPair pair;
    read_readable_file(section["certificate"], pair.certificate, folder);
    read_readable_file(section["key"], pair.key, folder);
    if (pair.certificate.empty() || pair.key.empty()) {
        section.fail("needs a certificate and a key");
    }
    check_key_pair(section, pair.certificate, pair.key);
    return pair;
}

PlainListener read_plain_listener(const Field& section, const Settings& settings) {
    section.allow_only({"listen", "redirect", "redirectPort"});
    if (settings.tls.empty()) {
        section.fail("needs tls: without it, listen speaks plain HTTP already");
    }
    PlainListener plain{section["listen"].parsed(parse_listener)};
    if (share_a_port(plain.listen, settings.listen) ||
        share_a_port(plain.listen, settings.admin.listen)) {
        section["listen"].fail("needs a port of its own");
    }
    if (section["redirect"] && section["redirect"].flag()) {
        read_number(section["redirectPort"], plain.redirect_port.emplace(settings.listen.port), 1,
                    65535);
    } else if (section["redirectPort"]) {
        section["redirectPort"].fail("needs redirect: true");
    }
    return plain;
}

}  // namespace

void read_listeners(const Field& root, Settings& settings, const Path& folder) {
    read_parsed(root["listen"], settings.listen, parse_listener);
    if (share_a_port(settings.listen, settings.admin.listen)) {
        (root["listen"] ? root["listen"] : root["admin"]["listen"])
            .fail("the public and the admin listener need different ports");
    }
    for (const Field& pair : root["tls"].items(max_certificates)) {
        settings.tls.push_back(read_key_pair(pair, folder));
    }
    if (root["tls"] && settings.tls.empty()) {
        root["tls"].fail("needs a certificate and a key");
    }
    if (root["http"]) {
        settings.http = read_plain_listener(root["http"], settings);
    }
}

}  // namespace headgate
