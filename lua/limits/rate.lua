-- A rate: a token bucket, of which nodes hold tokens or slices.
--
-- Only debt drains, so a leased token keeps its place in the bucket (escrow) until its holder says
-- when it was spent, or its lease ends. A slice is a part of the burst and of the rate, which its
-- holder refills by itself. What is left, the pool, drains at the rest of the rate.
--
-- Debt counts in tokens times the period, so that a millisecond drains a whole number of it.

-- DEBT is as of MARK. HISTORY has what came later, as pairs of a time and a number: more debt or,
-- if negative, the rate of a slice that went back to the pool.
local DEBT, MARK, HISTORY, LAST_CALL, SKEW, SLICED_BURST, SLICED_RATE, RECENT, CAPACITY, LARGEST,
    SET_ASIDE = 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19
-- Of a holder of a slice, whose burst is HELD. Only a look heeds what was missing at its last sync.
local SLICE_RATE, SLICE_MISSING = 11, 12

local KEEP, KEEP_STRAINED = 2, 3  -- SliceAction
local SHARES = 1024        -- a slice's rate counts in this part of a token a period
local LONGEST_HISTORY = 32
local LEAST_POOL = 0.09    -- of the rate
local CALM_LOAD = 0.5      -- of the rate: above it no slice is cut, since an idle one wastes refill
local CATCH_UP_MS = 2000
local HOLDER_ID_SIZE = 16

local rate = {grace_ms = 0}
local slice = {action = 0, burst = 0, share = 0, entitled = 0, load = 0, left = 0, spent = 0,
               left_age_ms = 0, spent_age_ms = 0}

local function pool_rate()
    return max(request.amount - totals[SLICED_RATE] / SHARES, 0)
end

-- RECENT is what was charged lately, fading in this time: long enough to see a few requests.
local function load_horizon_ms()
    return max(2000, 20 * request.unit * request.period / request.amount)
end

local function recent_load()
    return totals[RECENT] / (request.amount * load_horizon_ms())
end

function rate.new_totals(...)
    local new = {...}
    new[DEBT], new[MARK], new[HISTORY], new[LAST_CALL], new[SKEW] = 0, 0, {}, now, 0
    new[SLICED_BURST], new[SLICED_RATE], new[RECENT] = 0, 0, 0
    new[CAPACITY], new[LARGEST], new[SET_ASIDE] = request.capacity, request.capacity, 0
    return new
end

function rate.open()
    -- When Redis's clock steps back, a bucket's own time goes on from where it was.
    totals[SKEW] = max(totals[SKEW], totals[LAST_CALL] - clock)
    now = clock + totals[SKEW]
    totals[LARGEST] = max(totals[LARGEST], request.capacity)
    return true
end

local function record(change, at)
    local history = totals[HISTORY]
    at = max(at, totals[MARK])
    local i = #history
    while i > 0 and history[i - 1] > at do
        history[i + 1], history[i + 2] = history[i - 1], history[i]
        i = i - 2
    end
    history[i + 1], history[i + 2] = at, change
end

local function charge(debt, at)
    if debt > 0 then
        record(debt, at)
        totals[RECENT] = totals[RECENT] + debt
    end
end

-- The debt now. A spend stays in the history only while a late report could still fill an idle gap
-- before it; that gives back the refill that would be lost while tokens sat in escrow, or slices
-- sat idle. No report is to come of what happened before `reports_from`.
local function replay(reports_from)
    local history, most = totals[HISTORY], totals[LARGEST] * request.period
    local drain = request.amount - totals[SLICED_RATE] / SHARES
    for i = 2, #history, 2 do
        drain = drain + min(history[i], 0) / SHARES
    end
    local may_speed_up = totals[SLICED_RATE] > 0
    local level, at, later = totals[DEBT], totals[MARK], {}
    for i = 1, #history, 2 do
        local moment, change = history[i], history[i + 1]
        local is_past = moment <= now
        local left = level - floor((min(moment, now) - at) * max(drain, 0))
        level, at = min(max(left, 0) + max(change, 0), most), min(moment, now)
        drain = drain - min(change, 0) / SHARES
        local is_settled = (left >= 0 and not may_speed_up) or at <= reports_from
            or #history - i >= 2 * LONGEST_HISTORY
        local before = later[#later]
        if is_settled and is_past and not before then
            totals[DEBT], totals[MARK] = level, at
        elseif is_past and before and before > 0 and change > 0 and left >= before then
            -- Older debt lasts until here, so the spend before loses no refill by joining this
            -- one. A burst thus takes few places, and pushes no gap out of the history.
            later[#later - 1], later[#later] = moment, before + change
        else
            later[#later + 1] = moment
            later[#later + 1] = change
        end
    end
    totals[HISTORY] = later
    return max(level - floor((now - at) * max(drain, 0)), 0)
end

-- Brings DEBT and MARK up to now, as they must be before the pool slows down.
local function settle()
    local debt = replay(now)
    local history = totals[HISTORY]
    for i = 2, #history, 2 do
        debt = debt - max(history[i], 0)
    end
    totals[DEBT], totals[MARK] = max(debt, 0), now
end

-- The slice was `missing` short of full at `moment`, and its holder has not used it since.
local function take_slice_back(holder, missing, moment)
    local refill = floor(max(totals[MARK] - moment, 0) * holder[SLICE_RATE] / SHARES)
    charge(missing - refill, moment)
    record(-holder[SLICE_RATE], moment)
    totals[SLICED_BURST] = totals[SLICED_BURST] - holder[HELD]
    totals[SLICED_RATE] = totals[SLICED_RATE] - holder[SLICE_RATE]
end

function rate.write_off(holder, moment)
    local debt = holder[PARDONED] == 1 and 0 or holder[HELD] * request.period
    if holder[SLICE_RATE] then
        take_slice_back(holder, debt, moment)
    else
        charge(debt, moment)
    end
end

-- The debt now. A caller whose burst was lowered need not wait for tokens that it can no longer
-- hold, but a node that still has the larger burst must not find them free.
local function current_debt()
    local most = request.capacity * request.period
    if request.capacity > totals[CAPACITY] then
        charge(totals[SET_ASIDE], now)
        totals[SET_ASIDE] = 0
    end
    totals[CAPACITY] = request.capacity
    local debt = replay(totals[ALL_HELD] > 0 and now - 1.25 * request.life or now)
    if debt <= most then
        return debt
    end
    totals[SET_ASIDE] = min(totals[SET_ASIDE] + debt - most, totals[LARGEST] * request.period)
    totals[DEBT], totals[MARK], totals[HISTORY] = 0, now, {now + 1, most}
    return most
end

local function charge_report(spent, spends_at)
    while spent > 0 and spends_at < #request.bytes do
        local age_ms, tokens
        age_ms, tokens, spends_at = struct.unpack('<dd', request.bytes, spends_at)
        tokens = min(tokens, spent)
        charge(tokens * request.period, now - age_ms)
        spent = spent - tokens
    end
    charge(spent * request.period, now + 1)  -- `now` is rounded down
end

local function is_same_slice(mine)
    return slice.action >= KEEP and request.term ~= 0 and mine[PARDONED] == 0
        and mine[HELD] == slice.burst and mine[SLICE_RATE] == slice.share * request.amount
end

local function return_slice(mine)
    -- A holder that speaks of no slice never received it.
    local used = slice.action > 0 and mine[PARDONED] == 0
    local missing = used and max(mine[HELD] * request.period - slice.left, 0) or 0
    take_slice_back(mine, missing, now - slice.left_age_ms)
    charge(used and slice.spent or 0, now - slice.spent_age_ms)
    totals[RECENT] = totals[RECENT] + slice.load * request.amount * load_horizon_ms()
end

local function may_cut_slice(debt, free)
    if request.term == 0 or slice.action >= KEEP or slice.burst == 0 or slice.burst > free then
        return false
    end
    local pool = (pool_rate() - slice.share * request.amount / SHARES) / request.amount
    local load = recent_load()
    local needed = slice.entitled == 1 and 0 or 2 * (load - slice.load)
    -- The smaller pool has to clear its debt soon, and no later than the whole bucket would fill.
    local cleared_soon = max(request.amount * pool * CATCH_UP_MS, 3 * request.unit * request.period)
    local bearable = min(request.capacity * request.period * pool, cleared_soon)
    return load <= CALM_LOAD and pool >= max(LEAST_POOL, needed) and debt <= bearable
end

local function holds_slice(holder)
    return holder[SLICE_RATE] ~= nil
end

-- While the pool is in debt, the refill of the slices that sit full is lost to the caller.
local function is_pool_strained(debt)
    local slight = min(request.capacity * request.period / 32, request.amount * CATCH_UP_MS / 8)
    return debt > max(slight, 3 * request.unit * request.period)
        or pool_rate() < LEAST_POOL * request.amount or recent_load() > CALM_LOAD
end

local function lease_slice(recalled_at, missing)
    reply.held, reply.standing, reply.others_may_return = slice.burst, true, true
    local holder = new_holder(request.spent_total, recalled_at)
    holder[SLICE_RATE], holder[SLICE_MISSING] = slice.share * request.amount, missing
    return holder
end

local function lease_from_pool(debt, kept, recalled_at)
    local holder, is_short = lease_tokens(kept, recalled_at, false)
    if totals[SLICED_RATE] > 0 and (is_short or (reply.held > 0 and is_pool_strained(debt))) then
        totals[RECENT] = max(totals[RECENT], request.amount * load_horizon_ms())
        if not is_short then
            recall(holds_slice)
        end
    end
    return holder
end

local function whole_tokens_left(debt)
    return floor((request.capacity * request.period - debt) / request.period)
end

local function describe(debt)
    reply.owed = debt + (totals[ALL_HELD] - totals[SLICED_BURST]) * request.period
    reply.free = max(whole_tokens_left(debt) - totals[ALL_HELD], 0)
end

function rate.sync(mine)
    local spends_at
    slice.action, slice.burst, slice.share, slice.entitled, slice.load, slice.left, slice.spent,
        slice.left_age_ms, slice.spent_age_ms, spends_at =
        struct.unpack('<BI4HBdddi4i4', request.bytes, request.rest)
    if totals[RECENT] > 0 then
        local fading = math.exp((totals[LAST_CALL] - now) / load_horizon_ms())
        totals[RECENT] = floor(totals[RECENT] * fading)
    end
    totals[LAST_CALL] = now

    local spent, kept = read_report(mine)
    charge_report(spent, spends_at)
    if mine and holds_slice(mine) then
        if is_same_slice(mine) then
            totals[ALL_HELD] = totals[ALL_HELD] + mine[HELD]
            describe(current_debt())
            totals[ALL_HELD] = totals[ALL_HELD] - mine[HELD]
            if slice.action == KEEP_STRAINED then
                recall(holds_slice)
            end
            return lease_slice(slice.action == KEEP_STRAINED and now or mine[RECALLED_AT],
                               slice.burst * request.period - slice.left)
        end
        return_slice(mine)
        kept = 0
    end

    local debt = current_debt()
    describe(debt)
    local recalled_at = kept > 0 and mine[RECALLED_AT] or 0
    -- The tokens that the holder keeps become a part of its slice.
    if recalled_at == 0 and kept <= slice.burst and may_cut_slice(debt, reply.free) then
        settle()
        totals[SLICED_BURST] = totals[SLICED_BURST] + slice.burst
        totals[SLICED_RATE] = totals[SLICED_RATE] + slice.share * request.amount
        return lease_slice(0, request.need * request.period)
    end
    return lease_from_pool(debt, kept, recalled_at)
end

local function missing_from_slice(holder)
    local refill = holds_slice(holder) and (now - holder[SYNCED_AT]) * holder[SLICE_RATE] / SHARES
    return refill and max(holder[SLICE_MISSING] - refill, 0) / request.period or 0
end

function rate.look()
    reply.owed = current_debt() + floor(ask_for_reports(missing_from_slice) * request.period + 0.5)
    reply.free = max(whole_tokens_left(reply.owed), 0)
end

function rate.reset()
    totals[DEBT], totals[HISTORY], totals[RECENT], totals[SET_ASIDE] = 0, {}, 0, 0
end

function rate.time_to_live()
    local debt = totals[DEBT] + totals[SET_ASIDE] + totals[ALL_HELD] * request.period
    local history = totals[HISTORY]
    for i = 2, #history, 2 do
        debt = debt + max(history[i], 0)
    end
    local last = max(totals[LAST_ANSWER], now + 1)
    return last - now + math.ceil(min(debt, totals[LARGEST] * request.period) / request.amount) + 1
end

-- Most strangers never come back. So their counter starts as a string, a note of the first request
-- and its time, which takes one command. Whoever meets the note serves that request in earnest.
local note_start = struct.pack('<Bd', FORMAT, clock)

-- A note's life and the reply that goes with it; nothing unless a note can stand for the request.
local function note_terms(bytes)
    local r = request
    read_request(bytes)
    if r.sequence == 1 and r.action + r.term + r.spare + r.overdraft + r.reserved == 0
        and r.need <= r.capacity then
        local life_ms = max(r.lease, r.life) + r.life / 4 + r.need * r.period / r.amount
        reply.held, reply.free, reply.owed, reply.lease = r.need, r.capacity - r.need, 0, r.lease
        reply.ask_again, reply.others_may_return, reply.recalled, reply.standing =
            0, false, false, false
        return string.format('%d', life_ms + 2), write_reply(ANSWERED)
    end
end

-- Strangers' requests mostly differ only in the holder.
local last_asked, note_life_ms, note_reply

function rate.answer(_, bytes)
    local asked = bytes:sub(HOLDER_ID_SIZE + 1)
    if asked ~= last_asked then
        last_asked, note_life_ms, note_reply = asked, note_terms(bytes)
    end
    if note_reply and call('SET', key, note_start .. bytes, 'NX', 'PX', note_life_ms) then
        return note_reply
    end
    if call('TYPE', key).ok == 'string' then
        local note, present = call('GET', key), clock
        if note:byte() ~= FORMAT then
            return write_reply(NEWER)
        end
        call('DEL', key)
        clock = struct.unpack('<d', note, 2)
        answer(rate, note:sub(#note_start + 1))
        clock = present
    end
    return answer(rate, bytes)
end

return serve(rate)
