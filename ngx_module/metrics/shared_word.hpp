#pragma once

#include <atomic>

namespace headgate {

// A number that all workers use without a lock. Unlike std::atomic it has no constructor, so a
// large table of them in fresh shared memory is all zeroes, and takes no page until that is used.
template <typename T>
class SharedWord {
public:
    [[nodiscard]] T get() const { return std::atomic_ref(value_).load(std::memory_order_acquire); }
    void set(T value) { std::atomic_ref(value_).store(value, std::memory_order_release); }

    // Returns the earlier value.
    T add(T amount) { return std::atomic_ref(value_).fetch_add(amount, std::memory_order_relaxed); }

    bool replace(T expected, T value) {
        return std::atomic_ref(value_).compare_exchange_strong(expected, value);
    }

private:
    alignas(std::atomic_ref<T>::required_alignment) mutable T value_;
};

}  // namespace headgate
