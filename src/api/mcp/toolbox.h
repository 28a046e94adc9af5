#pragma once

#include "api/mcp/tool.h"

// All the tools, as MCP lists and calls them.
namespace airlock::api::mcp {

std::string instructions(const Grant& grant);
json::object list_tools(const Grant& grant);

const Tool* find_tool(std::string_view name);

// A failure is a result too, so that the model reads it.
Task<json::object> call_tool(const Tool& tool, ToolCall& call);

// After a call, however it ended.
Task<void> stop_what_runs(ToolCall& call);

}  // namespace airlock::api::mcp
