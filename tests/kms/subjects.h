#pragma once

#include <cstdlib>

#include "base/json.h"
#include "base/random.h"
#include "net/client.h"
#include "support/testing.h"
#include "vault/kms/key_file.h"
#include "vault/kms/services.h"

namespace airlock::vault {

using Variables = std::map<std::string, std::string>;

inline auto environment_of(Variables variables) {
  return [variables = std::move(variables)](const char* name) {
    return variables.contains(name) ? variables.at(name) : "";
  };
}

inline std::shared_ptr<Kms> open_service(const std::string& name, const KmsSettings& settings,
                                         Variables variables = {}) {
  return must(open_key_services(settings, environment_of(std::move(variables)))).at(name);
}

// A key service, and what its owner can do to it.
class Subject {
 public:
  virtual ~Subject() = default;

  virtual Task<std::shared_ptr<Kms>> open() = 0;
  virtual Task<std::string> make_key() = 0;
  // `how` is "disabled", "deleted" or "denied".
  virtual Task<void> revoke(std::string key, std::string how) = 0;
  virtual Task<void> enable(std::string key) = 0;
  virtual Task<void> rotate(std::string key) = 0;
  virtual Task<void> retire_old_versions(std::string key) = 0;
  virtual Task<void> set_down(bool down) = 0;
};

class LocalSubject final : public Subject {
 public:
  Task<std::shared_ptr<Kms>> open() override {
    must(co_await file_->make_if_missing());
    co_return file_;
  }
  Task<std::string> make_key() override { co_return random_name(12); }
  Task<void> revoke(std::string key, std::string /*how*/) override {
    must(co_await file_->set_disabled(key, true));
  }
  Task<void> enable(std::string key) override { must(co_await file_->set_disabled(key, false)); }
  Task<void> rotate(std::string /*key*/) override { must(co_await file_->add_key()); }
  Task<void> retire_old_versions(std::string /*key*/) override {
    must(co_await file_->drop_older_keys());
  }
  Task<void> set_down(bool down) override {
    co_return must(
        rename_path(folder_ / (down ? "key" : "away"), folder_ / (down ? "away" : "key")));
  }

 private:
  TemporaryFolder folder_;
  std::shared_ptr<KeyFile> file_ = std::make_shared<KeyFile>(folder_ / "key");
};

// One that with_key_services.py has started: "vault" or "aws".
class LaunchedSubject final : public Subject {
 public:
  static const char* launcher() { return std::getenv("AIRLOCK_TEST_KMS"); }

  explicit LaunchedSubject(std::string name) : name_(std::move(name)) {}

  // Calls a method of its class in key_services.py.
  template <class... Texts>
  Task<json::value> perform(std::string method, Texts... texts) {
    json::array arguments;
    (arguments.emplace_back(texts), ...);
    const net::Request request{
        "POST", fmt::format("/{}/{}", name_, method), {}, json::serialize(arguments)};
    auto client = must(net::Client::for_url(launcher()));
    const auto response = must(co_await client.fetch(request, patient_deadline(60s)));
    co_return must(parse_json_object(response.body)).at("result");
  }

  Task<Variables> variables_of(std::string login) {
    json::object holder;
    holder["all"] = co_await perform(login);
    co_return Fields(holder).string_map("all");
  }
  Task<std::shared_ptr<Kms>> open_with(std::string login) {
    co_return open_service(name_, {}, co_await variables_of(login));
  }

  std::string full(const std::string& key) const { return name_ + ":" + key; }
  std::string bare(const json::value& key) const {
    return std::string(key.as_string().subview(name_.size() + 1));
  }

  Task<std::shared_ptr<Kms>> open() override { return open_with("login"); }
  Task<std::string> make_key() override { co_return bare(co_await perform("make_key")); }
  Task<void> revoke(std::string key, std::string how) override {
    co_await perform("revoke", full(key), how);
  }
  Task<void> enable(std::string key) override { co_await perform("enable", full(key)); }
  Task<void> rotate(std::string key) override { co_await perform("rotate", full(key)); }
  Task<void> retire_old_versions(std::string key) override {
    // AWS keeps every version for as long as the key.
    if (name_ == "vault") co_await perform("retire_old_versions", full(key));
  }
  Task<void> set_down(bool down) override {
    co_await perform(down ? "begin_outage" : "end_outage");
  }

 private:
  std::string name_;
};

}  // namespace airlock::vault
