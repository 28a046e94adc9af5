#include <deque>
#include <map>

#include "base/on_exit.h"
#include "gateway/inspect/http2_session.h"
#include "gateway/inspect/relay.h"
#include "gateway/limits.h"

namespace airlock::gateway {
namespace {

using Body = Http2Session::Body;
using Fault = Http2Session::Fault;

// One side's stream of an exchange, and what waits to be sent on it.
struct Leg {
  int32_t stream = 0;  // On the origin's side, 0 unless the request has been sent.
  bool open = false;
  std::string waiting;
  size_t sent = 0;  // Of `waiting`.
  bool ended = false;
  net::Headers trailers;
  std::optional<uint32_t> fault;  // If so, it is reset once all that waits has been sent.
};

// Counts bytes against what all flows may hold, until they are given back or it ends.
class Holding {
 public:
  explicit Holding(size_t& total) : total_(total) {}
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() { total_ -= own_; }

  void add(size_t count) {
    own_ += count;
    total_ += count;
  }
  void give_back(size_t count) {
    own_ -= count;
    total_ -= count;
  }

  // False if there was no room. A head may wait in a queue, so it counts to the end.
  bool add(const net::Headers& headers) {
    for (const auto& field : headers) add(sizeof field + field.first.size() + field.second.size());
    return !is_past_limit();
  }
  bool is_past_limit() const { return total_ > max_bytes_held; }

 private:
  size_t& total_;
  size_t own_ = 0;
};

struct Exchange {
  explicit Exchange(size_t& bytes_held) : holding(bytes_held) {}

  Holding holding;
  Request asked;  // Its headers are not kept.
  Leg guest;
  Leg origin;
  Secrecy secrecy;
  std::string masked;  // Of the reply: taken from `guest.waiting`, and not yet sent.
};

Result<Request> request_of(const net::Headers& fields) {
  Request request{.method = std::string(fields.get(":method").value_or("")),
                  .target = std::string(fields.get(":path").value_or(""))};
  request.authority = fields.get(":authority").value_or(fields.get("host").value_or(""));
  for (const auto& [name, value] : fields) {
    if (name == "host" && value != request.authority) {
      return fail(Code::invalid_argument, "it names two hosts");
    }
    if (name != "host" && !name.starts_with(':')) request.headers.add(name, value);
  }
  return request;
}

class Http2Relay {
 public:
  Http2Relay(Flow& flow, Origin origin) : flow_(flow), upstream_(std::move(origin)) {}

  Task<void> run(net::Stream& guest) {
    flow_.reconsider = [this] { return drop_revoked(); };
    const OnExit leave([this] { flow_.reconsider = nullptr; });
    co_await race(guest_.session.run(guest), serve_origin());
    upstream_.stream.reset();
    co_await net::close_gently(guest, patient_deadline(linger_time));
  }

 private:
  // A request that waits for its secrets.
  struct Waiting {
    std::weak_ptr<Exchange> exchange;
    net::Headers fields;
    Body body;
  };

  class Side final : public Http2Session::Listener {
   public:
    Side(Http2Relay& relay, Http2Session::Role role, Leg Exchange::* leg)
        : session(role, *this), relay_(relay), leg_(leg) {}

    Leg& leg(Exchange& exchange) const { return exchange.*leg_; }

    void on_headers(int32_t stream, net::Headers headers, Body body) override {
      Exchange* exchange = find(stream);
      if (headers.get(":method")) {
        relay_.take_request(stream, headers, body);
      } else if (exchange != nullptr && !exchange->holding.add(headers)) {
        relay_.abandon(*exchange, Fault::calm_down);
      } else if (exchange != nullptr && headers.get(":status")) {
        relay_.take_response(*exchange, std::move(headers), body);
      } else if (exchange != nullptr) {
        headers.remove("host");
        if (this == &relay_.origin_ && exchange->secrecy.mask) {
          exchange->secrecy.mask->mask_fields(headers);
        }
        other().leg(*exchange).trailers = std::move(headers);
      }
    }

    void on_data(int32_t stream, std::string_view bytes) override {
      Exchange* exchange = find(stream);
      if (exchange != nullptr && exchange->holding.is_past_limit()) {
        relay_.abandon(*exchange, Fault::calm_down);
      }
      if (exchange != nullptr && other().leg(*exchange).open) {
        other().hold(*exchange, bytes);
      } else {
        session.consume(stream, bytes.size());
      }
    }

    void on_end(int32_t stream) override {
      Exchange* exchange = find(stream);
      if (exchange == nullptr || !other().leg(*exchange).open) return;
      other().leg(*exchange).ended = true;
      other().resume(*exchange);
    }

    void on_closed(int32_t stream, uint32_t fault) override {
      const auto closed = exchanges.extract(stream);
      if (!closed) return;
      Exchange& exchange = *closed.mapped();
      shut(exchange);
      if (this == &relay_.guest_) {
        relay_.abandon(exchange, Fault::cancel);
      } else if (!exchange.guest.ended) {
        // The guest gets all that the origin sent, and then the origin's own reason.
        exchange.guest.fault = fault;
        if (exchange.guest.waiting.empty() && exchange.masked.empty())
          relay_.abandon(exchange, fault);
      }
    }

    void on_going_away() override {
      if (this == &relay_.origin_) other().session.go_away();
    }

    Http2Session::Supply supply(int32_t stream, std::span<char> room) override {
      Exchange* exchange = find(stream);
      if (exchange == nullptr || !leg(*exchange).open) return {};
      Leg& ours = leg(*exchange);
      const bool is_masked = this == &relay_.guest_ && exchange->secrecy.mask;
      const auto count = is_masked ? take_masked(*exchange, room) : take_plain(*exchange, room);
      if (!count || (*count == 0 && ours.fault)) {
        relay_.abandon(*exchange, ours.fault.value_or(Fault::internal));
        return {};
      }
      if (!ours.ended || !ours.waiting.empty() || (is_masked && !exchange->masked.empty())) {
        return {*count};
      }
      return {*count, true, std::move(ours.trailers)};
    }

    void hold(Exchange& exchange, std::string_view bytes) {
      leg(exchange).waiting += bytes;
      exchange.holding.add(bytes.size());
      resume(exchange);
    }

    void resume(Exchange& exchange) {
      if (leg(exchange).stream > 0) session.resume(leg(exchange).stream);
    }

    // Nothing more is sent on its leg.
    void shut(Exchange& exchange) {
      leg(exchange).open = false;
      release(exchange, leg(exchange).waiting.size() - leg(exchange).sent);
    }

    Http2Session session;
    std::map<int32_t, std::shared_ptr<Exchange>> exchanges;

   private:
    Side& other() { return this == &relay_.guest_ ? relay_.origin_ : relay_.guest_; }

    Exchange* find(int32_t stream) {
      const auto found = exchanges.find(stream);
      return found == exchanges.end() ? nullptr : found->second.get();
    }

    Result<size_t> take_plain(Exchange& exchange, std::span<char> room) {
      const size_t count = leg(exchange).waiting.copy(room.data(), room.size(), leg(exchange).sent);
      release(exchange, count);
      return count;
    }

    Result<size_t> take_masked(Exchange& exchange, std::span<char> room) {
      const Leg& ours = leg(exchange);
      ReplyMask& mask = *exchange.secrecy.mask;
      std::string& masked = exchange.masked;
      const size_t held = masked.size();
      const OnExit count_held([&] {
        exchange.holding.add(masked.size());
        exchange.holding.give_back(held);
      });
      while (masked.size() < room.size() && !ours.waiting.empty()) {
        auto rest = std::string_view(ours.waiting).substr(ours.sent);
        const size_t before = rest.size();
        TRY(mask.pass(rest, masked));
        release(exchange, before - rest.size());
      }
      if (ours.ended && ours.waiting.empty()) TRY(mask.finish(masked));
      const size_t count = masked.copy(room.data(), room.size());
      masked.erase(0, count);
      return count;
    }

    // Only now may the other side send as much again, so a slow reader slows the writer.
    void release(Exchange& exchange, size_t count) {
      Leg& ours = leg(exchange);
      ours.sent += count;
      if (2 * ours.sent >= ours.waiting.size()) {
        ours.waiting = ours.waiting.substr(std::exchange(ours.sent, 0));
      }
      exchange.holding.give_back(count);
      const int32_t source = other().leg(exchange).stream;
      if (source > 0 && count > 0) other().session.consume(source, count);
    }

    Http2Relay& relay_;
    Leg Exchange::* leg_;
  };

  Task<void> serve_origin() { co_await race(run_origin(), add_secrets_in_turn()); }

  Task<void> run_origin() {
    if (!upstream_.stream) {
      co_await sleep_until(patient_deadline(opening_time));
      co_return;
    }
    co_await origin_.session.run(*upstream_.stream);
    upstream_.stream.reset();
    while (!origin_.exchanges.empty()) {
      origin_.on_closed(origin_.exchanges.begin()->first, Fault::internal);
    }
    guest_.session.go_away();
    co_await sleep_for(idle_time);
  }

  void take_request(int32_t stream, const net::Headers& fields, Body body) {
    const auto exchange = std::make_shared<Exchange>(flow_.bytes_held());
    exchange->guest = {.stream = stream, .open = true};
    guest_.exchanges.emplace(stream, exchange);
    if (!exchange->holding.add(fields)) {
      abandon(*exchange, Fault::calm_down);
      return;
    }
    const auto asked = request_of(fields);
    if (asked) exchange->asked = {asked->method, asked->target, asked->authority};

    if (upstream_.refusal) {
      answer(*exchange, *upstream_.refusal);
      guest_.session.go_away();  // A new connection is judged anew.
      return;
    }
    const auto request = screened(fields);
    if (!request) {
      refuse(*exchange, request.error());
    } else if (!involves_secrets(flow_.rights(), flow_.destination())) {
      forward(exchange, *request, body);
    } else {
      exchange->origin.open = true;  // Its body waits there.
      std::erase_if(waiting_, [](const Waiting& each) { return each.exchange.expired(); });
      waiting_.push_back({exchange, fields, body});
      arrived_.notify_all();
    }
  }

  tl::expected<Request, Refusal> screened(const net::Headers& fields) const {
    auto asked = request_of(fields);
    if (!asked) return tl::unexpected(malformed_request(asked.error().message));
    return screen(flow_.rights(), flow_.destination(), std::move(*asked));
  }

  Task<void> add_secrets_in_turn() {
    for (;;) {
      while (waiting_.empty()) co_await arrived_.wait();
      const Waiting next = std::move(waiting_.front());
      waiting_.pop_front();
      const auto exchange = next.exchange.lock();
      if (!exchange) continue;
      auto request = screened(next.fields);
      auto secrecy = request ? co_await add_secrets(flow_, upstream_.link, *request)
                             : tl::unexpected(request.error());
      if (!exchange->guest.open) continue;
      if (secrecy) {
        exchange->secrecy = std::move(*secrecy);
        forward(exchange, *request, next.body);
      } else {
        origin_.shut(*exchange);
        refuse(*exchange, secrecy.error());
      }
    }
  }

  void refuse(Exchange& exchange, const Refusal& refusal) {
    flow_.record("http", refusal.reason, exchange.asked.method, exchange.asked.path());
    answer(exchange, refusal);
  }

  void forward(const std::shared_ptr<Exchange>& exchange, const Request& request, Body body) {
    net::Headers headers{{":method", request.method},
                         {":scheme", "https"},
                         {":authority", request.authority},
                         {":path", request.target}};
    for (const auto& [name, value] : request.headers) headers.add(name, value);
    // A stream that the guest has reset stays here until the origin has heard of it.
    const bool has_room = upstream_.stream && origin_.exchanges.size() < 2 * max_streams;
    const int32_t onward = has_room ? origin_.session.request(headers, body) : 0;
    if (onward <= 0) {
      abandon(*exchange, Fault::refused);
      return;
    }
    flow_.record("http", "allowed", request.method, request.path());
    exchange->origin.stream = onward;
    exchange->origin.open = true;
    origin_.exchanges.emplace(onward, exchange);
  }

  void take_response(Exchange& exchange, net::Headers headers, Body body) {
    if (!exchange.guest.open) return;
    screen_response(headers);
    auto& mask = exchange.secrecy.mask;
    if (mask) mask->mask_fields(headers);
    if (headers.get(":status")->starts_with('1')) {
      guest_.session.respond_for_now(exchange.guest.stream, headers);
      return;
    }
    const auto readable = mask && body == Body::follows ? mask->prepare_for_body(headers) : ok();
    if (readable) {
      guest_.session.respond(exchange.guest.stream, headers, body);
    } else {
      abandon(exchange, Fault::internal);
    }
  }

  void answer(Exchange& exchange, const Refusal& refusal) {
    const net::Response response = response_for(refusal);
    net::Headers headers{{":status", std::to_string(response.status)}};
    for (const auto& [name, value] : response.headers) headers.add(name, value);
    const Body body = exchange.asked.method == "HEAD" ? Body::none : Body::follows;
    guest_.session.respond(exchange.guest.stream, headers, body);
    if (body == Body::follows) guest_.hold(exchange, response.body);
    exchange.guest.ended = true;
  }

  void abandon(Exchange& exchange, uint32_t fault) {
    for (Side* side : {&guest_, &origin_}) {
      if (!side->leg(exchange).open) continue;
      side->shut(exchange);
      if (const int32_t stream = side->leg(exchange).stream) side->session.reset(stream, fault);
    }
  }

  bool drop_revoked() {
    for (const auto& [stream, exchange] : guest_.exchanges) {
      const Request& asked = exchange->asked;
      const bool has_passed = exchange->origin.stream > 0 || exchange->origin.open;
      if (!has_passed || !exchange->guest.open) continue;
      if (screen(flow_.rights(), flow_.destination(), asked) &&
          exchange->secrecy.is_granted_by(flow_.rights())) {
        continue;
      }
      flow_.record("http", "revoked", asked.method, asked.path());
      abandon(*exchange, Fault::cancel);
    }
    return true;
  }

  Flow& flow_;
  Origin upstream_;
  std::deque<Waiting> waiting_;
  Condition arrived_;
  Side guest_{*this, Http2Session::Role::server, &Exchange::guest};
  Side origin_{*this, Http2Session::Role::client, &Exchange::origin};
};

}  // namespace

Task<void> relay_http2(Flow& flow, net::Stream& guest, Origin origin) {
  Http2Relay relay(flow, std::move(origin));
  co_await relay.run(guest);
}

}  // namespace airlock::gateway
