-- What the scripts of all kinds of limit share: who holds a counter's tokens, and how they get and
-- return them. A kind's script is this file and then its own, which ends by calling `serve`.
--
-- KEYS     counters of one kind
-- ARGV     a SyncRequest (shared/limits/sync.hpp) for each; the channel for notices; EndedTerms
--
-- Returns a SyncReply for each, in one string.
--
-- A counter is a hash, with a field for each holder and one for its totals. So a call reads two
-- fields, however many nodes hold the counter. All are read only to sweep or to recall.
--
-- Invariant: what is used + all that holders hold <= capacity.

local FORMAT = 2
local TOTALS = 'totals'
local LOOK, RESET = 1, 2                    -- SyncAction
local ANSWERED, OVERTAKEN, NEWER = 0, 1, 2  -- SyncStatus
local RECALL_NOTICE, REPORT_NOTICE, RESET_NOTICE, MORE_NOTICE = 'R', 'P', 'F', 'M'

-- The totals. A kind's own follow, from 9 on.
local VERSION, ALL_HELD, HOLDERS, NEXT_SWEEP, LAST_ANSWER, SWEPT_FOR, NEXT_RECALL, RECALL_STATE =
    1, 2, 3, 4, 5, 6, 7, 8
-- A holder. TERM is 0 unless its lease is a standing one.
local SEQUENCE, REPORTED, HELD, SYNCED_AT, ENDS, ANSWERS_UNTIL, TERM, FLOODED, RECALLED_AT,
    PARDONED = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10

-- RECALL_STATE, until NEXT_RECALL: nobody is expected to hand back; some are; a recall is put off.
local NOT_EXPECTED, EXPECTED, PUT_OFF = 0, 1, 2

local SEQUENCE_WRAP, TOTAL_WRAP = 2 ^ 16, 2 ^ 32
local NEVER_MS = 2 ^ 31
local SHELTER_MS = 50         -- a flooded node spends its tokens before a recall could get them
local RECALL_AGAIN_MS = 1000  -- a notice can be lost
local FEW_HOLDERS = 8         -- reading more than these is spaced out in time

local floor, min, max = math.floor, math.min, math.max
local call, pack, unpack_fields = redis.call, cmsgpack.pack, cmsgpack.unpack

local time = call('TIME')
local clock = time[1] * 1000 + floor(time[2] / 1000)
local channel, ended_terms = ARGV[#ARGV - 1], ARGV[#ARGV]
local endings_stamp, terms_clock = struct.unpack('<dd', ended_terms)

-- The sync in hand.
local key, totals, now
local listed, written_off  -- the other holders, once they have been read
local request = {
    holder = '', action = 0, window = 0, amount = 0, capacity = 0, period = 0, life = 0, lease = 0,
    patience = 0, may_recall = 0, flooded = 0, sequence = 0, term = 0, standing_lease = 0,
    spent_total = 0, overdraft = 0, keep = 0, unit = 0, need = 0, spare = 0, reserved = 0,
    bytes = '', rest = 0,
}

-- A kind's `sync` and `look` fill this in.
local reply = {held = 0, free = 0, owed = 0, lease = 0, window_left = 0, ask_again = 0,
               others_may_return = false, recalled = false, standing = false, inherited = 0,
               window = 0}

local function read_request(bytes)
    local r = request
    r.bytes = bytes
    r.holder, r.action, r.window, r.amount, r.capacity, r.period, r.life, r.lease, r.patience,
        r.may_recall, r.flooded, r.sequence, r.term, r.standing_lease, r.spent_total, r.overdraft,
        r.keep, r.unit, r.need, r.spare, r.reserved, r.rest =
        struct.unpack('<c16BBdddI4I4I4BBHdI4I4I4I4I4I4I4d', bytes)
end

-- How long ago a term ended; nil unless this node knows that it has.
local ended_at
local function since_end_of(term)
    if not ended_at then
        ended_at = {}
        for at = 17, #ended_terms, 16 do
            local id, moment = struct.unpack('<dd', ended_terms, at)
            ended_at[id] = moment
        end
    end
    return ended_at[term] and max(terms_clock - ended_at[term], 0)
end

-- Each as {id, holder}.
local function other_holders()
    if not listed then
        listed = {}
        local fields = totals[HOLDERS] > 0 and call('HGETALL', key) or {}
        for i = 1, #fields, 2 do
            if fields[i] ~= TOTALS and fields[i] ~= request.holder then
                listed[#listed + 1] = {fields[i], unpack_fields(fields[i + 1])}
            end
        end
    end
    return listed
end

-- Tells the holders that `is_meant` picks, and returns whether there were any.
local function notify(notice, is_meant)
    local ids = {notice}
    for _, other in ipairs(other_holders()) do
        if is_meant(other[2], other[1]) then
            ids[#ids + 1] = other[1] .. struct.pack('<H', other[2][SEQUENCE])
        end
    end
    if #ids > 1 then
        redis.pcall('PUBLISH', channel, table.concat(ids))
    end
    return #ids > 1
end

local function remove_from_totals(holder)
    totals[ALL_HELD], totals[HOLDERS] = totals[ALL_HELD] - holder[HELD], totals[HOLDERS] - 1
end

-- Whoever stayed silent past its lease or its term spent all that it held, at the last moment.
local function sweep(kind)
    local staying, next_sweep, last_answer = {}, now + NEVER_MS, 0
    written_off = {}
    for _, other in ipairs(other_holders()) do
        local holder = other[2]
        local dead_for = not kind.waits_for_the_dead and since_end_of(holder[TERM])
        local forgotten_at = holder[ANSWERS_UNTIL] + (holder[HELD] > 0 and kind.grace_ms or 0)
        if dead_for or now >= forgotten_at then
            remove_from_totals(holder)
            kind.write_off(holder, min(holder[ENDS], now - (dead_for or -1)), other[1])
            written_off[#written_off + 1] = other[1]
        else
            staying[#staying + 1] = other
            next_sweep = min(next_sweep, forgotten_at)
            last_answer = max(last_answer, holder[ANSWERS_UNTIL])
        end
    end
    listed = staying
    totals[NEXT_SWEEP] = max(next_sweep, #staying < FEW_HOLDERS and 0 or now + request.life)
    totals[LAST_ANSWER], totals[SWEPT_FOR] = last_answer, endings_stamp
end

local function may_hand_back(holder)
    return holder[HELD] > 0 and now < holder[ANSWERS_UNTIL] and not since_end_of(holder[TERM])
end

-- Has the holders that `is_meant` picks hand back. Returns when to see what that brought (0: there
-- is no point), and whether any of them may still do so.
local function recall(is_meant)
    if now < totals[NEXT_RECALL] then
        if request.may_recall == 1 and request.flooded == 0 then
            totals[RECALL_STATE] = PUT_OFF
        end
        return totals[RECALL_STATE] == NOT_EXPECTED and 0 or totals[NEXT_RECALL] - now, true
    end
    local may_recall = request.may_recall == 1 or totals[RECALL_STATE] == PUT_OFF
    local poll_ms, may_return = 0, false
    notify(RECALL_NOTICE, function(holder, id)
        if not may_hand_back(holder) or not is_meant(holder) then
            return false
        end
        may_return = true
        local sheltered = holder[FLOODED] == 1 and now < holder[SYNCED_AT] + SHELTER_MS
        local is_due = may_recall and not sheltered and now >= holder[RECALLED_AT] + RECALL_AGAIN_MS
        if is_due then
            holder[RECALLED_AT] = now
            call('HSET', key, id, pack(holder))
        end
        local waited_ms = max(now - holder[RECALLED_AT], 0)
        if waited_ms < request.patience then
            poll_ms = max(poll_ms, 1 + floor(waited_ms / 4))
        end
        return is_due
    end)
    totals[NEXT_RECALL] = now + floor(totals[HOLDERS] / FEW_HOLDERS)
    totals[RECALL_STATE] = poll_ms > 0 and EXPECTED or NOT_EXPECTED
    return poll_ms, may_return
end

local function everyone()
    return true
end

-- Totals, not differences, cross the wire: a report that is lost or repeated changes nothing.
-- Returns what the holder has spent since it last got through, and what it may keep of its lease
-- besides its reservations. A `refund` has gone back into that lease.
local function read_report(mine, refund)  -- luacheck: no unused
    if not mine then
        return request.overdraft, 0
    end
    local spent = (request.spent_total - mine[REPORTED]) % TOTAL_WRAP
    local left = mine[HELD] + (refund or 0) - spent - request.reserved
    return mine[PARDONED] == 1 and 0 or spent, max(min(request.keep, left), 0)
end

-- Waiting requests come first. Tokens ahead of demand shrink as the counter drains. `idle` is what
-- the holder keeps and does not use. Returns the tokens for each of the two.
local function share_out(free, idle, recalled)
    local need, unit = request.need, request.unit
    local for_waiting = need <= free and need or free - free % unit
    if recalled or request.spare == 0 then
        return for_waiting, 0
    end
    free = free - for_waiting
    local fair = floor((free + idle) / (2 * (totals[HOLDERS] + 1)))
    if request.flooded == 1 then
        fair = free + idle
    elseif free >= 2 * unit then
        fair = max(fair, unit)
    end
    local ahead = max(min(min(request.spare, fair) - idle, free), 0)
    return for_waiting, ahead - ahead % unit
end

-- Asks the holders to report, unless they have done so since the first look. Returns the sum of
-- `used_by` for those that have, and of all that the others hold.
local function ask_for_reports(used_by)
    local used = 0
    local asked = notify(REPORT_NOTICE, function(holder)
        local has_reported = holder[SYNCED_AT] > now - request.patience
        used = used + (has_reported and used_by(holder) or holder[HELD])
        return not has_reported and may_hand_back(holder)
    end)
    reply.ask_again = asked and 1 or 0
    return used
end

local function save(kind, mine)
    for _, id in ipairs(written_off or {}) do
        call('HDEL', key, id)
    end
    if mine then
        local until_ms, alone = mine[ANSWERS_UNTIL], totals[HOLDERS] == 0
        totals[ALL_HELD], totals[HOLDERS] = totals[ALL_HELD] + mine[HELD], totals[HOLDERS] + 1
        totals[NEXT_SWEEP] = alone and until_ms or min(totals[NEXT_SWEEP], until_ms)
        totals[LAST_ANSWER] = alone and until_ms or max(totals[LAST_ANSWER], until_ms)
        call('HSET', key, TOTALS, pack(totals), request.holder, pack(mine))
    else
        call('HSET', key, TOTALS, pack(totals))
    end
    local time_to_live = kind.time_to_live()
    if time_to_live then
        call('PEXPIRE', key, max(time_to_live, 1))
    end
end

-- What the holders have spent and not yet reported is not charged either.
local function reset(kind)
    notify(RESET_NOTICE, function(holder, id)
        holder[PARDONED] = 1
        call('HSET', key, id, pack(holder))
        return true
    end)
    kind.reset()
    call('HSET', key, TOTALS, pack(totals))
end

local function write_reply(status)
    local r = reply
    return struct.pack('<BddddddBBBdd', status, r.held, r.free, r.owed, r.lease, r.window_left,
                       r.ask_again, r.others_may_return and 1 or 0, r.recalled and 1 or 0,
                       r.standing and 1 or 0, r.inherited, r.window)
end

-- The holder's record for the lease in `reply`. Redis waits for it a quarter of a life longer.
local function new_holder(reported, recalled_at)
    reply.lease = min(reply.standing and request.standing_lease or request.lease,
                      reply.window_left > 0 and reply.window_left or NEVER_MS)
    reply.recalled = recalled_at > 0
    return {request.sequence, reported, reply.held, now, now + reply.lease,
            now + max(reply.lease, request.life) + floor(request.life / 4),
            reply.standing and request.term or 0, request.flooded, recalled_at, 0}
end

-- A node that is left short has the others hand back, and asks again while they may still answer.
local function recall_if_short(for_waiting)
    reply.others_may_return = totals[ALL_HELD] > 0
    if for_waiting < request.need and reply.others_may_return then
        reply.ask_again, reply.others_may_return = recall(everyone)
    end
end

-- As reservation_life in ngx_module/limiter/syncer.cpp.
local function reservations_end()
    return now + max(10000, floor(2.5 * request.life))
end

-- Leases tokens out of `reply.free`: first the holder's reservations, whether there is room or not,
-- then what it keeps, and then what it asks for. Returns its record, and whether it is left short.
local function lease_tokens(kept, recalled_at, may_stand)  -- luacheck: no unused
    local room = reply.free
    local free = max(room - request.reserved - kept, 0)
    local for_waiting, ahead = share_out(free, kept, recalled_at > 0)
    reply.held = request.reserved + kept + for_waiting + ahead
    reply.free = free - for_waiting - ahead
    reply.standing = may_stand and kept + ahead > 0
    recall_if_short(for_waiting)
    local holder = new_holder(request.spent_total, recalled_at)
    if request.reserved > 0 then
        holder[ENDS] = max(holder[ENDS], reservations_end())
        holder[ANSWERS_UNTIL] = max(holder[ANSWERS_UNTIL], holder[ENDS])
        -- What is reserved over the limit, as after it was lowered, must not be used again.
        reply.held = min(reply.held, room)
    end
    return holder, for_waiting < request.need
end

-- Nodes that were told of an empty counter would go on refusing for a while.
local function announce_more()  -- luacheck: no unused
    notify(MORE_NOTICE, function(holder)
        return now < holder[SYNCED_AT] + 2 * request.life
    end)
end

local function empty_totals(kind)
    return kind.new_totals(FORMAT, 0, 0, now + NEVER_MS, 0, endings_stamp, 0, NOT_EXPECTED)
end

local function serve_one(kind)
    local stored = call('HMGET', key, TOTALS, request.holder)
    totals = stored[1] and unpack_fields(stored[1])
    if totals and totals[VERSION] ~= FORMAT then
        return NEWER
    end
    if totals and not kind.open() then
        call('DEL', key)
        totals = nil
    end
    local existed, mine = totals, nil
    if not existed then
        now = clock
        totals = empty_totals(kind)
    elseif stored[2] then
        mine = unpack_fields(stored[2])
        remove_from_totals(mine)
    elseif kind.former_record then
        mine = kind.former_record()
    end
    if mine then
        local step = (request.sequence - mine[SEQUENCE]) % SEQUENCE_WRAP
        if step == 0 or step > SEQUENCE_WRAP / 2 then
            return OVERTAKEN
        end
    end
    if request.action == RESET then
        if existed then
            reset(kind)
        end
        return ANSWERED
    end

    if now >= totals[NEXT_SWEEP] or totals[SWEPT_FOR] ~= endings_stamp then
        sweep(kind)
    end
    if request.action == LOOK then
        kind.look()
    else
        save(kind, kind.sync(mine))
    end
    return ANSWERED
end

local function answer(kind, bytes)
    listed, written_off, reply.ask_again, reply.standing = nil, nil, 0, false
    read_request(bytes)
    return write_reply(serve_one(kind))
end

local function serve(kind)
    local replies, answer_one = {}, kind.answer or answer
    for i = 1, #KEYS do
        key = KEYS[i]
        replies[i] = answer_one(kind, ARGV[i])
    end
    return table.concat(replies)
end
