#include "api/e2b/files.h"

#include "api/e2b/envd_json.h"
#include "api/e2b/file_request.h"
#include "api/e2b/gzip.h"
#include "api/e2b/multipart.h"
#include "api/input.h"
#include "net/encoding.h"

namespace airlock::api {
namespace {

// The user comes from the query alone, since a signature covers nothing else.
Result<pb::Path> path_in(const net::Query& query) {
  pb::Path path;
  path.set_path(std::string(query.get("path").value_or("")));
  path.set_user(std::string(query.get("username").value_or("")));
  TRY(check_text("path", path.path(), max_path_bytes));
  TRY(check_text("username", path.user(), max_name_bytes));
  return path;
}

// Never a type that a browser would run: the file is the guest's, and the origin is the server's.
net::Headers download_headers(std::string_view path) {
  const auto name = net::percent_encode(to_valid_utf8(last_name_of(path)));
  return {{"Content-Type", "application/octet-stream"},
          {"Content-Disposition", "attachment; filename*=UTF-8''" + name},
          {"Accept-Ranges", "bytes"}};
}

// Nothing at the end of the file.
Task<Result<std::optional<std::string>>> next_piece(channel::Stream& stream) {
  CO_TRY_LET(incoming, co_await await_incoming(stream, guest_work_time));
  if (std::holds_alternative<channel::End>(incoming)) co_return std::nullopt;
  auto* frame = std::get_if<channel::Frame>(&incoming);
  if (frame == nullptr) co_return unexpected_answer();
  co_return std::move(frame->payload);
}

// Sends `piece` and the rest of the stream. A file that grows meanwhile is cut at `length`.
Task<Result<void>> send_contents(Conversation& client, net::ResponseHead head,
                                 std::optional<uint64_t> length, std::string piece,
                                 channel::Stream& stream) {
  CO_TRY(co_await client.begin(std::move(head), length));
  uint64_t left = length.value_or(UINT64_MAX);
  while (client.request().method != "HEAD") {
    const auto part = std::string_view(piece).substr(0, left);
    if (!part.empty()) CO_TRY(co_await client.write(part));
    left -= part.size();
    if (left == 0) break;
    CO_TRY_LET(next, co_await next_piece(stream));
    if (!next && length) co_return fail(Code::conflict, "the file shrank while it was read");
    if (!next) break;
    piece = std::move(*next);
  }
  co_return co_await client.end_with("");
}

Task<Result<void>> send_range(Conversation& client, Guest& guest, pb::Path path, ByteRange range,
                              uint64_t size) {
  if (range.length == 0) {
    auto response = net::error_response(416, fmt::format("Range is beyond the {} bytes", size));
    response.headers.set("Content-Range", fmt::format("bytes */{}", size));
    co_return co_await client.respond(std::move(response));
  }
  net::ResponseHead head{206, download_headers(path.path())};
  head.headers.set("Content-Range", fmt::format("bytes {}-{}/{}", range.offset,
                                                range.offset + range.length - 1, size));
  pb::Request request;
  auto& read = *request.mutable_read_file();
  *read.mutable_path() = std::move(path);
  read.set_offset(range.offset);
  read.set_length(range.length);
  CO_TRY_LET(stream, co_await guest.call(request));
  CO_TRY(co_await await_reply(*stream, pb::Reply::kEntry));
  co_return co_await send_contents(client, std::move(head), range.length, "", *stream);
}

// The files of /proc and /sys misstate their sizes. Most are short, so a short file is measured by
// reading it; a long one has its size believed unless it has already outrun it.
Task<Result<void>> send_whole(Conversation& client, Guest& guest, pb::Path path) {
  auto headers = download_headers(path.path());
  pb::Request request;
  *request.mutable_read_file()->mutable_path() = std::move(path);
  CO_TRY_LET(stream, co_await guest.call(request));
  CO_TRY_LET(reply, co_await await_reply(*stream, pb::Reply::kEntry));
  std::string start;
  while (start.size() <= piece_bytes) {
    CO_TRY_LET(piece, co_await next_piece(*stream));
    if (!piece) co_return co_await client.respond({200, std::move(headers), std::move(start)});
    start += *piece;
  }
  const uint64_t size = reply.entry().size();
  const auto length = size >= start.size() ? std::optional(size) : std::nullopt;
  co_return co_await send_contents(client, {200, std::move(headers)}, length, std::move(start),
                                   *stream);
}

Task<Result<void>> upload_one(Conversation& client, Guest& guest, pb::WriteFile target,
                              net::BodyReader& body) {
  if (target.path().path().empty()) co_return fail(Code::invalid_argument, "path is required");
  CO_TRY_LET(entry, co_await guest.write_file(std::move(target), body));
  json::array written;
  written.push_back(uploaded_json(entry));
  co_return co_await client.respond_json(200, std::move(written));
}

Task<Result<void>> upload_form(Conversation& client, Guest& guest, pb::WriteFile target,
                               net::BodyReader& body) {
  constexpr size_t max_boundary_bytes = 70;  // RFC 2046
  const auto boundary = header_parameter(*client.request().headers.get("Content-Type"), "boundary");
  if (!boundary || boundary->empty() || boundary->size() > max_boundary_bytes) {
    co_return fail(Code::invalid_argument, "Content-Type needs a boundary of 1 to {} characters",
                   max_boundary_bytes);
  }
  const bool has_path = !target.path().path().empty();
  MultipartReader form(body, *boundary,
                       has_path ? MultipartReader::Files::one : MultipartReader::Files::many);
  std::string written;
  while (true) {
    CO_TRY_LET(name, co_await form.next_file());
    if (!name) break;
    if (written.size() > max_upload_reply_bytes) {
      co_return fail(Code::too_large, "too many files for one request: stopped before \"{}\"",
                     printable(*name, 256));
    }
    if (!has_path) {
      if (name->empty()) co_return fail(Code::invalid_argument, "path or a filename is required");
      CO_TRY(check_text("filename", *name, max_path_bytes));
      target.mutable_path()->set_path(*name);
    }
    CO_TRY_LET(entry, co_await guest.write_file(target, form));
    written += (written.empty() ? "[" : ",") + json::serialize(uploaded_json(entry));
  }
  if (written.empty())
    co_return fail(Code::invalid_argument, "the form has no part named \"file\"");
  co_return co_await client.respond({200, {{"Content-Type", "application/json"}}, written + "]"});
}

}  // namespace

Task<Result<void>> download_file(Conversation& client, Guest& guest) {
  const auto& headers = client.request().headers;
  CO_TRY_LET(path, path_in(client.request().query));
  if (path.path().empty()) co_return fail(Code::invalid_argument, "path is required");

  // No validator is ever sent, so an If-Range cannot match.
  if (headers.get("Range") && !headers.get("If-Range")) {
    pb::Request request;
    *request.mutable_stat() = path;
    CO_TRY_LET(reply, co_await guest.ask(request, pb::Reply::kEntry));
    const uint64_t size = reply.entry().size();
    if (const auto range = parse_range(*headers.get("Range"), size)) {
      co_return co_await send_range(client, guest, std::move(path), *range, size);
    }
  }
  co_return co_await send_whole(client, guest, std::move(path));
}

Task<Result<void>> upload_files(Conversation& client, Guest& guest) {
  const auto& headers = client.request().headers;
  CO_TRY_LET(path, path_in(client.request().query));
  CO_TRY_LET(metadata, parse_file_metadata(headers));
  pb::WriteFile target;
  *target.mutable_path() = std::move(path);
  for (const auto& [key, value] : metadata) {
    auto& pair = *target.add_metadata();
    pair.set_name(key);
    pair.set_value(value);
  }

  std::optional<GzipReader> unpacked;
  const auto encoding = to_lower(headers.get("Content-Encoding").value_or("identity"));
  if (encoding == "gzip") {
    unpacked.emplace(client.body());
  } else if (encoding != "identity") {
    co_return fail(Code::invalid_argument, "Content-Encoding \"{}\" is not supported: use gzip",
                   printable(encoding, 64));
  }
  net::BodyReader& body = unpacked ? *unpacked : client.body();
  const auto upload = media_type_of(headers) == "multipart/form-data" ? upload_form : upload_one;
  co_return co_await upload(client, guest, std::move(target), body);
}

}  // namespace airlock::api
