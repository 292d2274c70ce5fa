-- Edit the project in the working directory as a user would, and write what Neovim saw to $RESULT_PATH as JSON.

local TIMEOUT_MS = 60000
local result = {}

local function wait_until(description, predicate)
  assert(vim.wait(TIMEOUT_MS, predicate, 10), 'timed out waiting for ' .. description)
end

local function open_file(path)
  vim.cmd.edit(path)
  wait_until('the server', function()
    return #vim.lsp.get_clients({ bufnr = 0, name = 'directory' }) == 1
  end)
end

local function move_cursor(pattern)
  vim.cmd('normal! gg')
  assert(vim.fn.search(pattern) > 0, pattern)
end

local function get_marked_text(buffer)
  wait_until('a diagnostic', function()
    return #vim.diagnostic.get(buffer) > 0
  end)
  local item = vim.diagnostic.get(buffer)[1]
  return vim.api.nvim_buf_get_text(buffer, item.lnum, item.col, item.end_lnum, item.end_col, {})[1]
end

local function run_session()
  open_file('agents/child.md')
  local child = vim.api.nvim_get_current_buf()
  vim.cmd('%s/{{language}}/{{langauge}}/')
  result.diagnostic = get_marked_text(child)

  move_cursor('langauge')
  local client = vim.lsp.get_clients({ bufnr = child })[1]
  local params = vim.lsp.util.make_position_params(0, client.offset_encoding)
  local item = client:request_sync('textDocument/completion', params, TIMEOUT_MS, child).result.items[1]
  vim.lsp.util.apply_text_edits({ item.textEdit }, child, client.offset_encoding)
  result.completed_line = vim.api.nvim_get_current_line()
  wait_until('the diagnostic to clear', function()
    return #vim.diagnostic.get(child) == 0
  end)

  move_cursor('language')
  vim.lsp.buf.definition()
  wait_until('the definition', function()
    return vim.api.nvim_get_current_buf() ~= child
  end)
  result.definition = { vim.fn.expand('%:t'), vim.fn.expand('<cword>') }

  open_file('agents/base.md')
  move_cursor('Testing')
  vim.lsp.buf.rename('Checks')
  wait_until('the heading rename', function()
    return vim.fn.search('Checks', 'nw') > 0
  end)
  vim.cmd('silent wall')

  open_file('agents/child.md')
  move_cursor('base')
  vim.lsp.buf.rename('core')
  wait_until('the profile rename', function()
    return vim.uv.fs_stat('agents/core.eval.yaml') ~= nil
  end)
  vim.cmd('silent wall')

  open_file('agents/grandchild.md')
  vim.cmd.DirectoryPrompt()
  wait_until('the prompt', function()
    return vim.bo.buftype == 'nofile'
  end)
  result.prompt = table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), '\n')

  -- The server has dropped the buffer of the old path, so the old id no longer exists.
  open_file('agents/child.md')
  vim.cmd('%s/extends: core/extends: base/')
  result.diagnostic_after_rename = get_marked_text(child)
end

local is_ok, message = pcall(run_session)
result.error = not is_ok and message or nil
vim.fn.writefile({ vim.json.encode(result) }, vim.env.RESULT_PATH)
vim.cmd('qall!')
