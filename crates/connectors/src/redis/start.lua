-- Shuts out what earlier processes of the run may still send.
-- Returns the positions of the worker's last piece and of the last start before this.
local progress, rejections = KEYS[1], KEYS[2]
local worker, position = ARGV[1], ARGV[2]

-- A permission that publishing needs must not turn out to be missing in the middle of a piece.
redis.call('ZADD', rejections, 'XX', 0, '')
redis.call('ZREMRANGEBYLEX', rejections, '-', '(')
redis.call('ZRANGEBYLEX', rejections, '-', '(')

local state = redis.call('HMGET', progress, worker, 'start')
if position > (state[2] or '') then redis.call('HSET', progress, 'start', position) end
return {state[1] or '', state[2] or ''}
