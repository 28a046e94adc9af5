#include "gateway/inspect/http2_session.h"

#include <nghttp2/nghttp2.h>

#include <array>
#include <new>
#include <vector>

#include "gateway/limits.h"

namespace airlock::gateway {
namespace {

constexpr size_t batch_bytes = 64 * KiB;
constexpr int32_t stream_window = 256 * KiB;
constexpr int32_t connection_window = 16 * MiB;

// A peer that asks and never reads would make the answers pile up.
constexpr size_t max_queued_frames = 4096;

std::string_view text_of(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies them, and puts the names in lower case.
std::vector<nghttp2_nv> fields_of(const net::Headers& headers) {
  const auto bytes = [](const std::string& text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> fields;
  for (const auto& [name, value] : headers) {
    fields.push_back({bytes(name), bytes(value), name.size(), value.size()});
  }
  return fields;
}

bool ends_stream(const nghttp2_frame* frame) {
  return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
         (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

struct Http2Session::Callbacks {
  static Http2Session& self(void* data) { return *static_cast<Http2Session*>(data); }

  static int headers_begin(nghttp2_session*, const nghttp2_frame*, void* data) {
    self(data).arriving_ = {};
    self(data).arriving_bytes_ = 0;
    return 0;
  }

  static int header(nghttp2_session*, const nghttp2_frame*, const uint8_t* name, size_t name_size,
                    const uint8_t* value, size_t value_size, uint8_t, void* data) {
    constexpr size_t overhead = 32;  // As HPACK counts.
    self(data).arriving_bytes_ += name_size + value_size + overhead;
    if (self(data).arriving_bytes_ > max_head_bytes) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    self(data).arriving_.add(std::string(text_of(name, name_size)),
                             std::string(text_of(value, value_size)));
    return 0;
  }

  static int frame_received(nghttp2_session*, const nghttp2_frame* frame, void* data) {
    Listener& listener = self(data).listener_;
    if (frame->hd.type == NGHTTP2_HEADERS) {
      listener.on_headers(frame->hd.stream_id, std::exchange(self(data).arriving_, {}),
                          ends_stream(frame) ? Body::none : Body::follows);
    }
    if (ends_stream(frame)) listener.on_end(frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_GOAWAY) listener.on_going_away();
    return 0;
  }

  // Only streams are held back, so that one which is stalled stalls no other.
  static int data_received(nghttp2_session* session, uint8_t, int32_t stream, const uint8_t* bytes,
                           size_t size, void* data) {
    nghttp2_session_consume_connection(session, size);
    self(data).listener_.on_data(stream, text_of(bytes, size));
    return 0;
  }

  // A whole response makes the rest of its request pointless.
  static int frame_sent(nghttp2_session* session, const nghttp2_frame* frame, void* data) {
    if (self(data).role_ == Role::server && ends_stream(frame) &&
        nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0) {
      self(data).reset(frame->hd.stream_id, no_error);
    }
    return 0;
  }

  static int frame_not_sent(nghttp2_session*, const nghttp2_frame* frame, int, void* data) {
    if (frame->hd.type != NGHTTP2_HEADERS) return 0;
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
      self(data).listener_.on_closed(frame->hd.stream_id, refused);
    } else {
      self(data).reset(frame->hd.stream_id, internal);
    }
    return 0;
  }

  static int stream_closed(nghttp2_session*, int32_t stream, uint32_t fault, void* data) {
    self(data).listener_.on_closed(stream, fault);
    return 0;
  }

  static ssize_t read_body(nghttp2_session* session, int32_t stream, uint8_t* room, size_t size,
                           uint32_t* flags, nghttp2_data_source*, void* data) {
    const Supply supply =
        self(data).listener_.supply(stream, {reinterpret_cast<char*>(room), size});
    if (!supply.ended && supply.count == 0) return NGHTTP2_ERR_DEFERRED;
    if (supply.ended) *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (const auto fields = fields_of(supply.trailers); !fields.empty()) {
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      nghttp2_submit_trailer(session, stream, fields.data(), fields.size());
    }
    return static_cast<ssize_t>(supply.count);
  }

  static const nghttp2_data_provider* provider(Body body) {
    static constexpr nghttp2_data_provider from_listener{.read_callback = read_body};
    return body == Body::follows ? &from_listener : nullptr;
  }
};

Http2Session::Http2Session(Role role, Listener& listener) : listener_(listener), role_(role) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* options = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0) {
    throw std::bad_alloc();
  }
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::headers_begin);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::frame_received);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::data_received);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::frame_sent);
  nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, Callbacks::frame_not_sent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::stream_closed);
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, 2 * max_head_bytes);
  const auto make =
      role == Role::server ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
  const int error = make(&session_, callbacks, this, options);
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  if (error != 0) throw std::bad_alloc();

  const std::array<nghttp2_settings_entry, 3> settings = {{
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, stream_window},
      {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
  }};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(),
                          settings.size() - (role == Role::server ? 1 : 0));
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, connection_window);
}

Http2Session::~Http2Session() { nghttp2_session_del(session_); }

Task<void> Http2Session::run(net::Stream& stream) {
  co_await race(read_from(stream), write_to(stream));
}

Task<void> Http2Session::read_from(net::Stream& stream) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(batch_bytes);
  while (const size_t count =
             (co_await stream.read_some({buffer.get(), batch_bytes})).value_or(0)) {
    if (nghttp2_session_mem_recv(session_, reinterpret_cast<uint8_t*>(buffer.get()), count) < 0 ||
        nghttp2_session_get_outbound_queue_size(session_) > max_queued_frames) {
      co_return;
    }
    wake();
  }
}

Task<void> Http2Session::write_to(net::Stream& stream) {
  for (std::string batch;; batch.clear()) {
    while (!std::exchange(has_news_, false)) co_await news_.wait();
    while (batch.size() < batch_bytes) {
      const uint8_t* bytes = nullptr;
      const ssize_t count = nghttp2_session_mem_send(session_, &bytes);
      if (count < 0) co_return;
      if (count == 0) break;
      batch += text_of(bytes, count);
      has_news_ = true;
    }
    // After a failed write the peer's last words may be unread: the reader finds its end.
    if (!co_await stream.write_all(batch)) co_await forever();
    if (nghttp2_session_want_read(session_) == 0 && nghttp2_session_want_write(session_) == 0) {
      co_return;
    }
  }
}

void Http2Session::wake() {
  has_news_ = true;
  news_.notify_all();
}

int32_t Http2Session::request(const net::Headers& headers, Body body) {
  const auto fields = fields_of(headers);
  wake();
  return nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(),
                                Callbacks::provider(body), nullptr);
}

void Http2Session::respond(int32_t stream, const net::Headers& headers, Body body) {
  const auto fields = fields_of(headers);
  nghttp2_submit_response(session_, stream, fields.data(), fields.size(),
                          Callbacks::provider(body));
  wake();
}

void Http2Session::respond_for_now(int32_t stream, const net::Headers& headers) {
  if (nghttp2_session_get_outbound_queue_size(session_) > max_streams) return;
  const auto fields = fields_of(headers);
  nghttp2_submit_headers(session_, NGHTTP2_FLAG_NONE, stream, nullptr, fields.data(), fields.size(),
                         nullptr);
  wake();
}

void Http2Session::resume(int32_t stream) {
  nghttp2_session_resume_data(session_, stream);
  wake();
}

void Http2Session::consume(int32_t stream, size_t count) {
  nghttp2_session_consume_stream(session_, stream, count);
  wake();
}

void Http2Session::reset(int32_t stream, uint32_t fault) {
  nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream, fault);
  wake();
}

void Http2Session::go_away() {
  if (std::exchange(going_away_, true)) return;
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_), no_error, nullptr, 0);
  wake();
}

}  // namespace airlock::gateway
