#include "storage/objects/s3_store.h"

#include "base/digest.h"
#include "base/random.h"
#include "base/text.h"
#include "base/workers.h"
#include "storage/objects/keys.h"
#include "storage/objects/s3/replies.h"

namespace airlock::storage {
namespace {

using s3::Refusal;
using s3::Refused;

constexpr size_t max_object_bytes = 64 * MiB;
constexpr size_t max_listing_bytes = 8 * MiB;
constexpr size_t max_other_body_bytes = 64 * KiB;
constexpr int max_pages_without_a_key = 1000;
constexpr uint64_t max_offset = uint64_t{1} << 62;

struct Operation {
  s3::Unsigned request;
  std::string_view body;
  size_t answer_limit = max_other_body_bytes;
};

struct Answer {
  int status = 0;
  std::optional<std::string> body;  // Nothing if it is past the limit.
};
using Outcome = tl::expected<Answer, Refused>;

double chance() { return static_cast<uint8_t>(random_bytes(1)[0]) / 255.0; }

Refused unanswered(const Error& error) {
  const bool distrusted = error.code == Code::unauthenticated;
  return {distrusted ? Refusal::lasting : Refusal::passing, error.message};
}

bool is(const Outcome& outcome, Refusal kind) { return !outcome && outcome.error().kind == kind; }

class S3Store final : public ObjectStore {
 public:
  S3Store(s3::Bucket bucket, s3::Retries retries, net::Client client)
      : bucket_(std::move(bucket)), retries_(retries), client_(std::move(client)) {
    if (bucket_.web_identity) role_.emplace(*bucket_.web_identity, std::nullopt);
  }

  Task<Result<void>> put(std::string key, std::string bytes) override {
    CO_TRY(check_key(key));
    Operation operation{on_object("PUT", key), bytes};
    operation.request.body_digest = co_await offload([&] { return to_hex(sha256(bytes)); });
    const auto outcome = co_await perform(operation);
    if (!outcome) co_return failure("write", key, outcome.error());
    co_return ok();
  }

  Task<Result<std::string>> get(std::string key, size_t limit) override {
    CO_TRY(check_key(key));
    const Operation operation{on_object("GET", key), {}, limit};
    co_return contents(key, co_await perform(operation), limit);
  }

  Task<Result<std::string>> get_part(std::string key, uint64_t offset, size_t length) override {
    CO_TRY(check_key(key));
    // A range cannot be empty.
    const uint64_t first = std::min(offset, max_offset);
    const uint64_t last = first + std::clamp<uint64_t>(length, 1, max_offset) - 1;
    Operation operation{on_object("GET", key), {}, max_object_bytes};
    operation.request.headers["range"] = fmt::format("bytes={}-{}", first, last);
    auto outcome = co_await perform(operation);
    if (is(outcome, Refusal::past_the_end)) co_return "";
    const bool range_ignored = outcome && outcome->status != 206;
    CO_TRY_LET(bytes, contents(key, std::move(outcome), max_object_bytes));
    if (range_ignored) bytes.erase(0, offset);
    bytes.resize(std::min(bytes.size(), length));
    co_return std::move(bytes);
  }

  Task<Result<void>> remove(std::string key) override {
    CO_TRY(check_key(key));
    const Operation operation{on_object("DELETE", key)};
    const auto outcome = co_await perform(operation);
    if (outcome || is(outcome, Refusal::no_such_key)) co_return ok();
    co_return failure("remove", key, outcome.error());
  }

  Task<Result<ObjectPage>> list(std::string prefix, std::string after) override {
    CO_TRY(check_key_prefix(prefix));
    Operation operation{
        on_path("GET", bucket_.path.empty() ? "/" : bucket_.path), {}, max_listing_bytes};
    auto& query = operation.request.query;
    query = {{"list-type", "2"},
             {"max-keys", std::to_string(keys_per_page)},
             {"prefix", bucket_.prefix + prefix}};
    if (!after.empty()) query["start-after"] = bucket_.prefix + after;

    // S3 may send a page that is empty, or holds nothing of ours, and is not the last.
    for (int pages = 0; pages < max_pages_without_a_key; ++pages) {
      const auto outcome = co_await perform(operation);
      if (!outcome) co_return failure("list", prefix, outcome.error());
      auto listing = s3::parse_listing(outcome->body.value_or(""));
      if (!listing) co_return failure("list", prefix, {.why = listing.error().message});
      auto page = page_of(*listing, prefix);
      if (!page.objects.empty() || !page.more) co_return page;
      query["continuation-token"] = listing->continuation;
    }
    co_return failure("list", prefix, {.why = "page after page holds no key of Airlock's"});
  }

 private:
  s3::Unsigned on_path(std::string method, std::string path) const {
    return {.method = std::move(method),
            .path = std::move(path),
            .headers = {{"host", bucket_.host}},
            .body_digest = to_hex(sha256(""))};
  }

  s3::Unsigned on_object(std::string method, const std::string& key) const {
    return on_path(std::move(method), bucket_.path + "/" + bucket_.prefix + key);
  }

  ObjectPage page_of(const s3::Listing& listing, const std::string& prefix) const {
    ObjectPage page{.more = !listing.continuation.empty()};
    for (StoredObject object : listing.objects) {
      if (!object.key.starts_with(bucket_.prefix + prefix)) continue;
      object.key.erase(0, bucket_.prefix.size());
      if (check_key(object.key)) page.objects.push_back(std::move(object));
    }
    return page;
  }

  Result<std::string> contents(const std::string& key, Outcome outcome, size_t limit) const {
    if (is(outcome, Refusal::no_such_key))
      return fail(Code::not_found, "there is no object {}", key);
    if (!outcome) return failure("read", key, outcome.error());
    if (outcome->body) return std::move(*outcome->body);
    return fail(Code::too_large, "the object {} is longer than {} bytes", key, limit);
  }

  Failure failure(std::string_view verb, const std::string& key, const Refused& refused) const {
    return fail(refused.kind == Refusal::full ? Code::no_space : Code::unavailable,
                "{} s3://{}/{}{} at {}: {}", verb, bucket_.name, bucket_.prefix, key, bucket_.host,
                refused.why);
  }

  // Every operation here can be repeated without harm.
  Task<Outcome> perform(const Operation& operation) {
    const Deadline give_up = patient_deadline(retries_.give_up_after);
    for (int attempts = 1;; ++attempts) {
      auto outcome = co_await attempt(operation);
      if (!is(outcome, Refusal::passing)) co_return outcome;
      const auto pause = retries_.pause_after(attempts, chance(), outcome.error().retry_after);
      if (attempts == retries_.attempts || deadline_in(pause) > give_up) {
        outcome.error().why += fmt::format(" (tried {} times)", attempts);
        co_return outcome;
      }
      co_await sleep_for(pause);
    }
  }

  Task<Outcome> attempt(const Operation& operation) {
    if (!role_) co_return co_await attempt(operation, bucket_.credentials);
    const auto credentials = co_await role_->credentials();
    if (!credentials) co_return tl::unexpected(unanswered(credentials.error()));
    auto outcome = co_await attempt(operation, *credentials);
    if (is(outcome, Refusal::expired)) {
      role_->forget(*credentials);
      outcome.error().kind = Refusal::passing;
    }
    co_return outcome;
  }

  Task<Outcome> attempt(const Operation& operation, const s3::Credentials& credentials) {
    std::unique_ptr<net::Call> call;
    auto head = co_await in_time(ask(operation, credentials, call), operation.body.size());
    if (!head) co_return lost(head.error());

    const bool succeeded = head->status / 100 == 2;
    const size_t limit = succeeded ? operation.answer_limit : max_other_body_bytes;
    auto body = co_await in_time(call->read_all(limit), call->stated_length().value_or(limit));
    if (!body && body.error().code != Code::too_large) co_return lost(body.error());
    if (succeeded && body) co_return Answer{head->status, std::move(*body)};
    if (succeeded) co_return Answer{head->status, std::nullopt};
    co_return tl::unexpected(s3::parse_refusal(
        {head->status, std::move(head->headers), body.value_or("")}, credentials));
  }

  Task<Result<net::ResponseHead>> ask(const Operation& operation,
                                      const s3::Credentials& credentials,
                                      std::unique_ptr<net::Call>& call) {
    auto request = s3::sign(operation.request, credentials, bucket_.region, wall_now());
    const bool streamed = !operation.body.empty();
    CO_TRY_LET(begun, co_await (streamed ? client_.open(std::move(request), operation.body.size())
                                         : client_.send(std::move(request))));
    call = std::move(begun);
    // A server may give its reason and hang up before it has the whole body.
    if (streamed && co_await call->write(operation.body)) std::ignore = co_await call->end();
    co_return co_await call->response();
  }

  template <class T>
  Task<Result<T>> in_time(Task<Result<T>> step, uint64_t bytes) const {
    return with_deadline(std::move(step), patient_deadline(retries_.time_to_move(bytes)),
                         "the server did not answer in time");
  }

  tl::unexpected<Refused> lost(const Error& error) {
    client_.close_idle();
    return tl::unexpected(unanswered(error));
  }

  const s3::Bucket bucket_;
  const s3::Retries retries_;
  net::Client client_;
  std::optional<s3::AssumedRole> role_;
};

}  // namespace

Result<std::shared_ptr<ObjectStore>> open_s3_store(s3::Bucket bucket, s3::Retries retries) {
  TRY_LET(client, net::Client::for_url(bucket.scheme + bucket.host));
  return std::make_shared<S3Store>(std::move(bucket), retries, std::move(client));
}

}  // namespace airlock::storage
