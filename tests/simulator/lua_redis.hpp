#pragma once

// The production scripts, in the Lua that Redis embeds, on the store in redis.lua.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "shared/redis/client.hpp"
#include "shared/text/units.hpp"

struct lua_State;

namespace headgate::simulator {

class LuaRedis {
public:
    struct Result {
        std::string reply;
        std::vector<std::string> notices;
    };

    LuaRedis();

    // `script` has static storage. Throws std::runtime_error with the script's error.
    Result run(std::string_view script, const redis::Words& keys, const redis::Words& arguments,
               Millis clock);

    // What is written between these two never reaches the replica that is then promoted.
    void begin_losing_writes() { call_global("begin_losing_writes"); }
    void lose_writes() { call_global("lose_writes"); }

private:
    void load(std::string_view source);
    void call(int argument_count);
    void call_global(const char* name);
    void push_words(const redis::Words& words);

    std::unique_ptr<lua_State, void (*)(lua_State*)> lua_;
    std::map<const char*, int> scripts_;  // their places in Lua's registry
};

}  // namespace headgate::simulator
