#include "channel/session.h"

#include <algorithm>

namespace airlock::channel {
namespace {

// A record up to this size shares a write with the greeting before it.
constexpr size_t small_record = 4 * KiB;

}  // namespace

void Session::greet(std::string tag) {
  await_greeting();
  tag_ = std::move(tag);
  say_greeting(peer_version_.has_value());
}

void Session::await_greeting() {
  tag_.clear();
  in_step_ = false;
  pending_.clear();
  searched_ = 0;
  urgent_.clear();
}

void Session::say_greeting(bool established) {
  const Greeting greeting{.session = id_.empty() ? std::string(name_bytes, '-') : id_,
                          .first = outbox_.rewind(),
                          .established = established};
  urgent_ += encode_greeting(tag_, received_, greeting);
  reported_ = received_;
}

void Session::refuse() {
  // The host would not see a greeting in the middle of a record.
  if (!tag_.empty() && outbox_.within_record()) urgent_ = outbox_.next(tag_, received_);
  forget_session();
  in_step_ = false;
  searched_ = 0;
  if (!tag_.empty()) say_greeting(false);
}

void Session::forget_session() {
  id_.clear();
  peer_version_.reset();
  received_ = reported_ = 0;
  outbox_ = {};
}

Result<void> Session::receive(std::string_view bytes, Listener& listener) {
  // Only a record that spans two reads is copied.
  while (!pending_.empty() && !bytes.empty()) {
    const auto piece = in_step_ ? bytes.substr(0, wanted_ - pending_.size()) : bytes;
    append_to_chunk(pending_, piece);
    bytes.remove_prefix(piece.size());
    TRY_LET(used, scan(pending_, listener));
    if (used > 0) pending_.erase(0, used).shrink_to_fit();
  }
  if (bytes.empty()) return {};
  TRY_LET(used, scan(bytes, listener));
  append_to_chunk(pending_, bytes.substr(used));
  return {};
}

// Gives how many of the bytes it is done with.
Result<size_t> Session::scan(std::string_view bytes, Listener& listener) {
  using enum ParsedRecord::Shape;
  for (auto rest = bytes;; searched_ = 0) {
    if (!in_step_) {
      const size_t at = find_marker(rest);
      if (at == std::string_view::npos) return bytes.size() - std::min(rest.size(), marker.size());
      rest.remove_prefix(at);
    }
    const auto [shape, size, record] = parse_record(rest);
    if (shape == partial && !hides_greeting(rest)) {
      wanted_ = size;
      return bytes.size() - rest.size();
    }
    if (shape == whole && is_expected(record)) {
      rest.remove_prefix(size);
      const auto taken = take(record, listener);
      if (taken) continue;
      if (role_ == Role::host) return Failure(taken.error());
      refuse();
      listener.restarted();
    } else if (role_ == Role::host && in_step_) {
      return fail(Code::protocol, "the guest sent a broken record");
    } else {
      in_step_ = false;
      rest.remove_prefix(1);
    }
  }
}

bool Session::is_expected(const Record& record) const {
  return record.tag == tag_ || (role_ == Role::guest && record.greeting);
}

// Whether a record that has not all come never will, since a new connection begins inside it.
bool Session::hides_greeting(std::string_view partial) {
  if (role_ == Role::host && in_step_) return false;
  if (partial.size() <= marker.size()) return false;
  const size_t from = std::max<size_t>(searched_, 1);
  searched_ = partial.size() - marker.size();
  return find_marker(partial.substr(from)) != std::string_view::npos;
}

Result<void> Session::take(const Record& record, Listener& listener) {
  if (record.greeting) TRY(take_greeting(record, listener));
  if (!outbox_.acknowledge(record.received)) {
    return fail(Code::protocol, "the peer's count of bytes is impossible");
  }
  if (record.greeting && role_ == Role::guest) say_greeting(true);

  const size_t repeated = std::min<uint64_t>(received_ - position_, record.payload.size());
  position_ += record.payload.size();
  if (repeated == record.payload.size()) return {};
  received_ = position_;
  return listener.deliver(record.payload.substr(repeated));
}

Result<void> Session::take_greeting(const Record& record, Listener& listener) {
  const Greeting& greeting = *record.greeting;
  if (role_ == Role::guest) {
    tag_ = record.tag;
    urgent_.clear();
    outbox_.rewind();
    if (greeting.session != id_ && !greeting.established) {
      forget_session();
      id_ = greeting.session;
      listener.restarted();
    }
  } else if (in_step_ && greeting.established) {
    return fail(Code::protocol, "the guest greeted twice");
  }
  const bool refused = role_ == Role::host && !greeting.established;
  if (refused || greeting.session != id_ || greeting.first > received_) {
    return fail(Code::unavailable, "the guest no longer knows the session");
  }
  peer_version_ = greeting.version;
  position_ = greeting.first;
  in_step_ = true;
  return {};
}

void Session::send(std::string_view bytes) {
  // A host needs no such help: it looks for a tag that no stale byte can hold.
  if (role_ == Role::host) return outbox_.append_breaking_markers(bytes);
  outbox_.append(bytes);
}

bool Session::has_output() const {
  if (tag_.empty()) return false;
  return !urgent_.empty() || outbox_.has_next() || received_ - reported_ >= acknowledge_after;
}

std::string_view Session::output() {
  if (!has_output()) return {};
  const bool begins_record = !outbox_.within_record();
  const auto record = outbox_.next(tag_, received_);
  if (!urgent_.empty()) {
    if (!record.empty() && urgent_.size() + record.size() <= small_record) {
      urgent_ += record;
      outbox_.advance(record.size());
    }
    return urgent_;
  }
  if (begins_record) reported_ = received_;
  if (!record.empty()) return record;
  urgent_ = encode_record(tag_, received_, "");
  return urgent_;
}

void Session::advance(size_t count) {
  if (urgent_.empty()) return outbox_.advance(count);
  urgent_.erase(0, count);
}

}  // namespace airlock::channel
