#pragma once

#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <curl/curl.h>

namespace headgate {

// One request through curl, which blocks. It uses no proxy, and follows no redirect.
class HttpRequest {
public:
    using Take = std::function<void(std::string_view)>;

    explicit HttpRequest(const std::string& url);

    template <typename Value>
    void set(CURLoption option, Value value) {
        curl_easy_setopt(curl_.get(), option, value);
    }

    // "Name: value"
    void add_header(const std::string& line);

    // Gives `take` the reply's body as it comes. What that throws ends the request, and is thrown
    // on.
    CURLcode perform(const Take& take);

    // For a caller that has curl perform it along with others. `take` must not throw, and must
    // last.
    CURL* prepare(const Take& take);

    // Zero until a reply's head has come.
    [[nodiscard]] long status() const;

    // Empty unless the reply was a redirect.
    [[nodiscard]] std::string redirect() const;

    // The words for what perform() returned.
    [[nodiscard]] std::string explain(CURLcode result) const;

private:
    static std::size_t receive(char* data, std::size_t one, std::size_t size,
                               HttpRequest* self) noexcept;

    std::array<char, CURL_ERROR_SIZE> error_{};
    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr,
                                                                         curl_slist_free_all};
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{nullptr, curl_easy_cleanup};
    const Take* take_ = nullptr;
    std::exception_ptr thrown_;
};

// Makes curl ready for use, once. False if it cannot be.
bool start_curl();

// As a value in a query.
std::string percent_encoded(std::string_view text);

}  // namespace headgate
