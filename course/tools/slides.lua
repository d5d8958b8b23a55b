-- A pandoc filter that deals pages out onto slides. Each heading starts one, unless its whole section
-- fits below the last, and what does not fit goes on to the next.
-- Heights are in pixels, estimated from the sizes in slides.html.

local ROOM, GAP, CODE_LINE, CODE_PADDING, HEADING = 615, 14, 21, 16, 77

local function rows(text, columns)
  return math.max(1, math.ceil(utf8.len(text) / columns))
end

local function lines_of(text)
  local lines = {}
  for line in (text .. '\n'):gmatch('(.-)\n') do lines[#lines + 1] = line end
  return lines
end

local function height(block)
  local sum = GAP
  if block.t == 'CodeBlock' then
    local is_diagram = block.classes[1] == 'text'
    for _, line in ipairs(lines_of(block.text)) do
      sum = sum + (is_diagram and 25 or CODE_LINE * rows(line, 104))
    end
    return sum + (is_diagram and 28 or CODE_PADDING)
  elseif block.t == 'Table' then
    for _, row in ipairs(pandoc.utils.to_simple_table(block).rows) do
      local cells = pandoc.List(row):map(pandoc.utils.stringify)
      sum = sum + 11 + 26 * rows(table.concat(cells, '    '), 100)
    end
    return sum + 63
  elseif block.t == 'BulletList' or block.t == 'OrderedList' then
    for _, item in ipairs(block.content) do
      sum = sum + 6 + 35 * rows(pandoc.utils.stringify(item), 74)
    end
    return sum
  end
  return sum + 35 * rows(pandoc.utils.stringify(block), 78)
end

-- Cut code at the blank lines that match, into pieces that each keep their last newline.
local function cut(text, pattern)
  local pieces = {}
  for piece in (text:gsub(pattern, '\n\n\0%1') .. '\0'):gmatch('(.-)\0') do
    pieces[#pieces + 1] = piece
  end
  return pieces
end

local function code(text)
  return pandoc.CodeBlock((text:gsub('\n+$', '')), {class = 'c'})
end

-- A slide has no room for #include lines.
local function without_includes(block)
  if block.classes[1] == 'c' then
    return code((block.text:gsub('#include[^\n]*\n+', '')))
  end
end

local function section_height(blocks, heading)
  local sum = HEADING
  for i = heading + 1, #blocks do
    if blocks[i].t == 'Header' then break end
    sum = sum + height(blocks[i])
  end
  return sum
end

function Pandoc(document)
  local slides, lesson, title, used = pandoc.List(), nil, nil, 0

  local function new_slide(level)
    local heading = pandoc.List(title):clone()
    if level == 2 and title ~= lesson then heading:insert(1, pandoc.Span(lesson, {class = 'lesson'})) end
    slides:insert(pandoc.Div({pandoc.Header(level, heading)}, {class = 'slide'}))
    used = 0
  end

  local function add(block)
    if used > 0 and used + height(block) > ROOM then new_slide(2) end
    slides[#slides].content:insert(block)
    used = used + height(block)
  end

  -- A function stays whole, unless it is too long or the slide before it would be nearly empty.
  local function add_program(text)
    local pending = ''
    local function fits(more) return used + height(code(pending .. more)) <= ROOM end
    for _, piece in ipairs(cut(text, '\n\n(%S)')) do
      local is_sparse = used + height(code(pending)) < ROOM / 4
      local is_split = not fits(piece) and (is_sparse or height(code(piece)) > ROOM)
      for _, unit in ipairs(is_split and cut(piece, '\n\n( )') or {piece}) do
        if pending ~= '' and not fits(unit) then
          add(code(pending))
          new_slide(2)
          pending = ''
        end
        pending = pending .. unit
      end
    end
    add(code(pending))
  end

  local blocks = document:walk({
    Link = function(link) return link.content end,
    RawBlock = function() return {} end,
    CodeBlock = without_includes,
  }).blocks
  for i, block in ipairs(blocks) do
    if block.t == 'Header' then
      title = block.content
      if block.level == 1 then lesson = title end
      if block.level == 2 and used + section_height(blocks, i) <= ROOM then
        slides[#slides].content:insert(block)
        used = used + HEADING
      else
        new_slide(block.level)
      end
    elseif block.t == 'CodeBlock' and block.classes[1] == 'c' then
      add_program(block.text)
    else
      add(block)
    end
  end
  return pandoc.Pandoc(slides, document.meta)
end
