#include <algorithm>

#include "api/guest.h"
#include "api/input.h"
#include "api/mcp/excerpt.h"
#include "api/mcp/tool.h"
#include "net/bytes_reader.h"
#include "net/encoding.h"

namespace airlock::api::mcp {
namespace {

using Type = Parameter::Type;

constexpr size_t max_edited_bytes = 8 * MiB;
constexpr Parameter path_parameter{
    "path", "Absolute, or relative to the workspace, or else to the home folder", {}, true};

// A path in a sandbox that the call may use.
struct Place {
  Guest guest;
  pb::Path path;
};

Task<Result<Place>> find_place(ToolCall& call) {
  const std::string typed = read_text(call.fields, "path", max_path_bytes);
  CO_TRY_LET(detail, co_await call.use());
  pb::Path path;
  path.set_path(path_in(detail, typed));
  co_return Place{Guest(call.services(), detail.sandbox.id), std::move(path)};
}

// The deadline is for the whole, as a guest could send a little just in time for ever.
template <class T>
Task<Result<T>> in_time(Task<Result<T>> receiving) {
  return with_deadline(std::move(receiving), patient_deadline(guest_answer_time),
                       "the sandbox did not finish its answer in time");
}

Task<Result<std::string>> receive_bytes(channel::Stream& stream, size_t length) {
  std::string bytes;
  while (bytes.size() < length) {
    CO_TRY_LET(incoming, co_await channel::receive(stream));
    if (std::holds_alternative<channel::End>(incoming)) break;
    const auto* frame = std::get_if<channel::Frame>(&incoming);
    if (frame == nullptr) co_return unexpected_answer();
    bytes.append(frame->payload, 0, length - bytes.size());
  }
  co_return bytes;
}

struct Part {
  std::string bytes;
  uint64_t file_size = 0;  // The files of /proc misstate it.
};

Task<Result<Part>> read_part(Place& place, uint64_t offset, size_t length) {
  pb::Request request;
  *request.mutable_read_file()->mutable_path() = place.path;
  request.mutable_read_file()->set_offset(offset);
  request.mutable_read_file()->set_length(length);
  CO_TRY_LET(stream, co_await place.guest.call(request));
  CO_TRY_LET(reply, co_await await_reply(*stream, pb::Reply::kEntry));
  CO_TRY_LET(bytes, co_await in_time(receive_bytes(*stream, length)));
  co_return Part{std::move(bytes), reply.entry().size()};
}

Task<Result<Answer>> write_whole(Place& place, std::string_view bytes) {
  pb::WriteFile target;
  *target.mutable_path() = place.path;
  net::BytesReader contents(bytes);
  CO_TRY_LET(entry, co_await place.guest.write_file(std::move(target), contents));
  co_return Answer::of_text(
      fmt::format("wrote {} bytes to {}", bytes.size(), printable(entry.path())));
}

Task<Result<Answer>> read_file(ToolCall& call) {
  const size_t limit = call.grant.max_output;
  const auto offset = static_cast<uint64_t>(call.fields.integer("offset", 0).value_or(0));
  CO_TRY_LET(place, co_await find_place(call));
  CO_TRY_LET(part, co_await read_part(place, offset, limit + 1));

  if (offset == 0 && Answer().add_image(part.bytes)) {
    CO_TRY_LET(whole, co_await read_part(place, 0, max_image_bytes + 1));
    if (Answer answer; answer.add_image(whole.bytes)) co_return answer;
    co_return fail(Code::too_large, "the image is over {}: make a smaller copy",
                   human_size(max_image_bytes));
  }
  if (part.bytes.find('\0') != std::string::npos) {
    co_return fail(Code::invalid_argument,
                   "the file is not text: it has {} bytes, of which some are NUL. Look at it with "
                   "run_command",
                   part.file_size);
  }
  if (part.bytes.empty()) {
    co_return Answer::of_text(fmt::format("[nothing: the file has {} bytes]", part.file_size));
  }
  const auto shown = first_part(part.bytes, limit);
  auto answer = Answer::of_text(from_whole_character(shown));
  if (shown.size() < part.bytes.size()) {
    answer.add_text(how_to_go_on(offset + shown.size(), part.file_size));
  }
  co_return answer;
}

Task<Result<Answer>> write_file(ToolCall& call) {
  std::optional<std::string> bytes = call.fields.required_string("content");
  if (call.fields.boolean("base64") == true) {
    std::erase_if(*bytes, [](char each) { return each == '\n' || each == '\r'; });
    bytes = net::base64_decode(*bytes);
  }
  if (!bytes) call.fields.reject("content", "is not base64");
  CO_TRY_LET(place, co_await find_place(call));
  co_return co_await write_whole(place, *bytes);
}

// Unlike std::string's, this search is linear.
size_t position_of(std::string_view part, std::string_view whole) {
  const auto* found =
      static_cast<const char*>(memmem(whole.data(), whole.size(), part.data(), part.size()));
  return found == nullptr ? std::string_view::npos : static_cast<size_t>(found - whole.data());
}

Task<Result<Answer>> edit_file(ToolCall& call) {
  const std::string old_text = call.fields.required_string("old_text");
  if (old_text.empty()) call.fields.reject("old_text", "must not be empty");
  CO_TRY_LET(place, co_await find_place(call));
  CO_TRY_LET(part, co_await read_part(place, 0, max_edited_bytes + 1));
  std::string& bytes = part.bytes;
  if (bytes.size() > max_edited_bytes) {
    co_return fail(Code::too_large, "the file is over {}: edit it with run_command",
                   human_size(max_edited_bytes));
  }
  const size_t at = position_of(old_text, bytes);
  if (at == std::string::npos) {
    co_return fail(Code::not_found, "old_text is not in the file{}",
                   bytes.find("\r\n") != std::string::npos ? ", whose lines end in \\r\\n" : "");
  }
  if (position_of(old_text, std::string_view(bytes).substr(at + 1)) != std::string::npos) {
    co_return fail(Code::conflict, "old_text is in the file more than once: add more of its lines");
  }
  bytes.replace(at, old_text.size(), call.fields.required_string("new_text"));
  co_return co_await write_whole(place, bytes);
}

std::string line_of(const pb::Entry& entry) {
  const std::string path = printable(entry.path());
  if (entry.is_symlink()) return fmt::format("{} -> {}\n", path, printable(entry.symlink_target()));
  if (entry.type() == pb::Entry::FOLDER) return path + "/\n";
  return fmt::format("{} ({} bytes)\n", path, entry.size());
}

Task<Result<std::string>> receive_listing(channel::Stream& stream, size_t limit) {
  std::string text;
  while (true) {
    CO_TRY_LET(incoming, co_await channel::receive(stream));
    if (std::holds_alternative<channel::End>(incoming)) co_return text;
    const auto* reply = std::get_if<pb::Reply>(&incoming);
    if (reply == nullptr || !reply->has_entries()) co_return unexpected_answer();
    for (const auto& entry : reply->entries().entries()) {
      const std::string line = line_of(entry);
      if (text.size() + line.size() > limit) {
        co_return text + "[output cut: there are more; search with run_command]";
      }
      text += line;
    }
  }
}

Task<Result<Answer>> list_files(ToolCall& call) {
  pb::Request request;
  auto& list = *request.mutable_list_folder();
  list.set_depth(static_cast<uint32_t>(call.fields.integer("depth", 1, 16).value_or(1)));
  CO_TRY_LET(place, co_await find_place(call));
  *list.mutable_path() = place.path;
  CO_TRY_LET(stream, co_await place.guest.call(request));
  CO_TRY_LET(text, co_await in_time(receive_listing(*stream, call.grant.max_output)));
  co_return Answer::of_text(text.empty() ? "[the folder is empty]" : text);
}

}  // namespace

std::vector<Tool> file_tools() {
  return {
      {"read_file",
       "Read a text file in a sandbox, or look at a PNG, JPEG, GIF or WebP image. A long text "
       "comes in parts.",
       Tool::Effect::reads,
       {sandbox_parameter, path_parameter, {"offset", "The byte to begin at", Type::integer}},
       read_file},
      {"write_file",
       "Make or replace a file in a sandbox, with any folders that it needs.",
       Tool::Effect::changes,
       {sandbox_parameter,
        path_parameter,
        {"content", "All of the file", {}, true},
        {"base64", "Whether the content is in base64", Type::boolean}},
       write_file},
      {"edit_file",
       "Replace one passage of a file in a sandbox.",
       Tool::Effect::changes,
       {sandbox_parameter,
        path_parameter,
        {"old_text", "The exact passage, which must be in the file just once", {}, true},
        {"new_text", "What takes its place", {}, true}},
       edit_file},
      {"list_files",
       "List a folder in a sandbox.",
       Tool::Effect::reads,
       {sandbox_parameter,
        {"path", "Default: the workspace, or else the home folder"},
        {"depth", "How many levels, up to 16. Default: 1", Type::integer}},
       list_files},
  };
}

}  // namespace airlock::api::mcp
