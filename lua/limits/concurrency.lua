-- Concurrency: slots, each of which a request takes while it is in progress. Nothing is ever used
-- up, so the counter is only its holders. What one has REPORTED is the slots that it has in use.

local concurrency = {grace_ms = 0}

function concurrency.new_totals(...)
    return {...}
end

function concurrency.open()
    now = clock
    return true
end

function concurrency.write_off()
end

function concurrency.sync(mine)
    local in_use = struct.unpack('<I4', request.bytes, request.rest)
    local room = max(request.capacity - totals[ALL_HELD], 0)
    local kept = max(mine and min(request.keep, mine[HELD], room) or 0, in_use)
    local recalled_at = kept > in_use and mine[RECALLED_AT] or 0
    local free = max(room - kept, 0)
    local for_waiting, ahead = share_out(free, kept - in_use, recalled_at > 0)
    reply.held, reply.free = kept + for_waiting + ahead, free - for_waiting - ahead
    reply.owed = totals[ALL_HELD]
    reply.standing = request.term ~= 0 and reply.held > in_use and for_waiting >= request.need
    recall_if_short(for_waiting)
    local holder = new_holder(in_use, recalled_at)
    -- Slots that are in use over the limit, as after it was lowered, must not be used again.
    reply.held = min(reply.held, room)
    return holder
end

local function slots_in_use(holder)
    return holder[REPORTED]
end

function concurrency.look()
    local in_use = ask_for_reports(slots_in_use)
    reply.owed, reply.free = in_use, max(request.capacity - in_use, 0)
end

function concurrency.time_to_live()
    return totals[LAST_ANSWER] - now
end

return serve(concurrency)
