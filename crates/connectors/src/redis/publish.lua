-- Runs one piece of output unless that has been done, and records its position. Positions are digits, all as long.
-- Returns the piece's rejected commands, also when repeated, or nil if what it follows is gone.
local progress, rejections = KEYS[1], KEYS[2]
local worker, position, follows, oldest_needed = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local function rejected()
  return redis.call('ZRANGEBYLEX', rejections, '[' .. position, '(' .. position .. '~')
end

local state = redis.call('HMGET', progress, worker, worker .. ':resume', 'start')
local last, resume, start = state[1] or '', tonumber(state[2]) or 0, state[3] or ''
if position < start or position < last or (position == last and resume == 0) then return rejected() end
if position > last then
  if last < follows then return nil end
  resume = 1
end

-- Only a script's first write can be refused for lack of memory, so this one comes before any row.
redis.call('HSET', progress, worker, position, worker .. ':resume', resume)
redis.call('ZREMRANGEBYLEX', rejections, '-', '(' .. oldest_needed)

local items, call, unpack, type = cmsgpack.unpack(ARGV[5]), redis.pcall, unpack, type
local at, count, is_rejected = resume, #items, false
while at <= count do
  local words = items[at]
  if words > 0 then is_rejected = false else words = -words end
  if not is_rejected then
    local reply = call(unpack(items, at + 1, at + words))
    if type(reply) == 'table' and reply.err then
      if not (reply.err:find('WRONGTYPE') or reply.err:find('not a valid float') or reply.err:find('last possible ID')) then
        -- Not the row's fault, such as a missing permission: the next attempt goes on from here.
        redis.call('HSET', progress, worker .. ':resume', at)
        return reply
      end
      is_rejected = true
      redis.call('ZADD', rejections, 0, string.format('%s %06d %s', position, at, reply.err))
    end
  end
  at = at + words + 1
end
redis.call('HSET', progress, worker .. ':resume', 0)
return rejected()
