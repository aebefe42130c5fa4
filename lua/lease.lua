-- One node's sync with one counter: settle what it spent, then lease it more.
--
-- KEYS[1]  the counter
-- ARGV[1]  the numbers of a SyncRequest (shared/limits/sync.hpp), as little-endian doubles
-- ARGV[2]  the holder's id; empty to look without changing anything
-- ARGV[3]  the channel for recalls
--
-- Returns the numbers of a SyncReply, or nothing if a later request of this holder came first.
--
-- Invariant: debt + all that holders hold <= capacity. Only debt drains, so a leased token keeps
-- its place in the bucket (escrow) until its holder says when it was spent, or its lease ends.

local FORMAT = 1
local RATE, QUOTA, DAILY_QUOTA, CONCURRENCY = 0, 1, 2, 4
local ID, SEQUENCE, REPORTED, HELD, ENDS, ANSWERS_UNTIL, RECALLED_AT, SHELTERED_UNTIL =
    1, 2, 3, 4, 5, 6, 7, 8
local DAY_MS = 86400000
local WRAP = 2 ^ 32         -- sequences and spent totals are 32-bit counters
local MOST_SPENDS = 32      -- in the history of a rate
local MOST_HOLDERS = 256    -- beyond this, a quota stops waiting for late hand-backs
local LATE_HAND_BACK_MS = 60000
local SHELTER_MS = 50       -- a flooded node spends its tokens sooner than a recall could get them

local floor, min, max = math.floor, math.min, math.max

local kind, amount, capacity, period, life_ms, lease_ms, patience_ms, may_recall, flooded,
    sequence, spent_total, overdraft, keep, unit, need, spare, spends_at =
    struct.unpack('<dddddddddddddddd', ARGV[1])
local id = ARGV[2]
local is_quota = kind ~= RATE and kind ~= CONCURRENCY
local scale = kind == RATE and period or 1  -- debt counts in 1/scale of a token
local answers_ms = life_ms + floor(life_ms / 4)

local time = redis.call('TIME')
local now = time[1] * 1000 + floor(time[2] / 1000)

-- For a rate, `debt` is as of `mark`, and `spends` lists later ones: time, tokens, time, tokens...
-- For a quota, `mark` is the end of the window.
local format, last_call, skew, debt, mark, spends, holders
local stored = redis.call('GET', KEYS[1])
if stored then
    format, last_call, skew, debt, mark, spends, holders = cmsgpack.unpack(stored)
    if format ~= FORMAT then
        return redis.error_reply('ERR this counter was stored by a newer Headgate')
    end
    if kind == RATE then
        -- When Redis's clock steps back, a bucket's own time goes on from where it was.
        skew = max(skew, last_call - now)
        now = now + skew
    end
end
if not stored or (is_quota and now >= mark) then
    skew, debt, mark, spends, holders = 0, 0, 0, {}, {}
end

local function month_end()
    local today, first, year = floor(now / DAY_MS), 0, 1970
    while true do
        local leap = year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)
        local days = leap and 366 or 365
        if first + days > today then
            for _, length in ipairs({31, days - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}) do
                first = first + length
                if first > today then
                    return first * DAY_MS
                end
            end
        end
        first, year = first + days, year + 1
    end
end

local function charge(tokens, at)
    if is_quota then
        debt = debt + tokens
    elseif kind == RATE and tokens > 0 then
        at = max(at, mark)
        local i = #spends
        while i > 0 and spends[i - 1] > at do
            spends[i + 1], spends[i + 2] = spends[i - 1], spends[i]
            i = i - 2
        end
        spends[i + 1], spends[i + 2] = at, tokens
    end
end

-- A rate's debt now. A spend stays in the history only while a late report could still fill an
-- idle gap before it; that gives back the refill that would be lost while tokens sat in escrow.
-- No report is to come of tokens spent before `reports_from`.
local function replay_spends(reports_from)
    local level, at, later = debt, mark, {}
    for i = 1, #spends, 2 do
        local spent_at = min(spends[i], now)
        local left = level - (spent_at - at) * amount
        level, at = min(max(left, 0) + spends[i + 1] * scale, capacity * scale), spent_at
        local settled = left >= 0 or at <= reports_from or #spends - i >= 2 * MOST_SPENDS
        if settled and #later == 0 and spends[i] <= now then
            debt, mark = level, at
        elseif #later > 0 and left >= later[#later] * scale and spends[i] <= now then
            -- Older debt lasts until here, so the spend before loses no refill by joining this
            -- one, unless that lies ahead. A burst thus takes few places, and pushes no gap out
            -- of the history.
            later[#later - 1], later[#later] = spends[i], later[#later] + spends[i + 1]
        else
            later[#later + 1] = spends[i]
            later[#later + 1] = spends[i + 1]
        end
    end
    spends = later
    return min(max(level - (now - at) * amount, 0), capacity * scale)
end

-- Whoever stayed silent past its lease spent all of it, at the last moment.
local mine
local others, others_hold, sharers, reports_from = {}, 0, 1, now
local silence_ms = (is_quota and #holders <= MOST_HOLDERS) and LATE_HAND_BACK_MS or 0
for i = 1, #holders do
    local holder = holders[i]
    if holder[ID] == id then
        mine = holder
    elseif now >= holder[ANSWERS_UNTIL] + (holder[HELD] > 0 and silence_ms or 0) then
        charge(holder[HELD], holder[ENDS])
    else
        others[#others + 1] = holder
        others_hold = others_hold + holder[HELD]
        if holder[HELD] > 0 then
            reports_from = min(reports_from, holder[ANSWERS_UNTIL] - answers_ms)
        end
        sharers = sharers + (now < holder[ANSWERS_UNTIL] and 1 or 0)
    end
end

-- Totals, not differences, cross the wire: a report that is lost or repeated changes nothing.
local unreported, kept, recalled_at = overdraft, 0, 0
if mine then
    local step = (sequence - mine[SEQUENCE]) % WRAP
    if step == 0 or step > WRAP / 2 then
        return false
    end
    unreported = (spent_total - mine[REPORTED]) % WRAP
    kept = max(min(keep, mine[HELD] - unreported), 0)
    recalled_at = mine[RECALLED_AT]
end
local in_use = kind == CONCURRENCY and overdraft or 0
kept = max(kept, in_use)
if kept == in_use then
    recalled_at = 0
end
while unreported > 0 and spends_at < #ARGV[1] do
    local age_ms, tokens
    age_ms, tokens, spends_at = struct.unpack('<dd', ARGV[1], spends_at)
    tokens = min(tokens, unreported)
    charge(tokens, now - age_ms)
    unreported = unreported - tokens
end
charge(unreported, now + 1)  -- `now` is rounded down

if is_quota and (mark == 0 or debt + others_hold + kept == 0) then
    mark = kind == QUOTA and now + period
        or kind == DAILY_QUOTA and now - now % DAY_MS + DAY_MS
        or month_end()
end
local owed = (kind == RATE and replay_spends(reports_from) or debt) + others_hold * scale
local free = max(floor((capacity * scale - owed) / scale) - kept, 0)

-- Waiting requests come first. Tokens ahead of demand shrink as the bucket drains.
local for_waiting = need <= free and need or free - free % unit
free = free - for_waiting
local ahead = 0
if recalled_at == 0 then
    local fair = floor((free + kept - in_use) / (2 * sharers))
    if flooded == 1 then
        fair = free + kept
    elseif free >= 2 * unit then
        fair = max(fair, unit)
    end
    ahead = max(min(min(spare, fair) - (kept - in_use), free), 0)
    ahead = ahead - ahead % unit
    free = free - ahead
end
local held = kept + for_waiting + ahead

-- A node that is left short has the others hand back, and asks again while they may still answer.
local poll_ms, others_may_return, recall = 0, 0, ''
for i = 1, #others do
    local holder = others[i]
    if holder[HELD] > 0 and now < holder[ANSWERS_UNTIL] then
        others_may_return = 1
        if for_waiting < need then
            if may_recall == 1 and holder[RECALLED_AT] == 0 and now >= holder[SHELTERED_UNTIL] then
                holder[RECALLED_AT] = now
                recall = recall .. holder[ID]
            end
            local waited_ms = max(now - holder[RECALLED_AT], 0)
            if waited_ms < patience_ms then
                poll_ms = max(poll_ms, 1 + floor(waited_ms / 4))
            end
        end
    end
end
if recall ~= '' then
    redis.pcall('PUBLISH', ARGV[3], 'R' .. recall)
end

local ttl_ms = answers_ms
if is_quota then
    ttl_ms = mark - now
    lease_ms = min(lease_ms, ttl_ms)
elseif kind == RATE then
    ttl_ms = answers_ms + math.ceil((owed + held * scale) / amount)
end
if id ~= '' then
    others[#others + 1] = {id, sequence, spent_total, held, now + lease_ms, now + answers_ms,
                           recalled_at, flooded == 1 and now + SHELTER_MS or 0}
    redis.call('SET', KEYS[1], cmsgpack.pack(FORMAT, now, skew, debt, mark, spends, others),
               'PX', ttl_ms)
end
return struct.pack('<dddddddd', held, free, owed, lease_ms, is_quota and ttl_ms or 0, poll_ms,
                   others_may_return, recalled_at > 0 and 1 or 0)
