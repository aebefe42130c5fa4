#pragma once

// The book of plans in Redis. What takes a Store throws Declined.

#include "control_plane/plans/plan_book.hpp"
#include "control_plane/store/store.hpp"

namespace headgate {

std::string plan_book_key(const RedisNames& names);
std::string plans_channel(const RedisNames& names);

// A step of lua/plans.lua, and its arguments.
Store::Call plans_step(const RedisNames& names, redis::Words step);

PlanBook read_plan_book(Store& store);
void store_plan(Store& store, const Plan& plan);
void drop_plan(Store& store, const std::string& name);

}  // namespace headgate
