#pragma once

#include <map>
#include <memory>

#include "node/blueprint.h"
#include "node/service.h"
#include "node/templates.h"

namespace airlock::node {

// The built-in templates, each in the sizes that have been asked for. All but `base` in its own
// size are assembled and booted on first use, in the background.
class BuiltIns : public std::enable_shared_from_this<BuiltIns> {
 public:
  BuiltIns(Host host, BootedTemplate base);

  const BootedTemplate& base() const { return base_; }
  // Each size that is ready, with its checkpoint, or being made ready. By stock_of().
  std::map<std::string, std::optional<CheckpointId>> stocks() const;

  // As Service::prepare_template().
  Task<Result<Preparation>> prepare(TemplateId id, Size size);

  // For a sandbox with no origin, whose template has been prepared.
  Task<Result<Blueprint>> blueprint_for(const StartSandbox& sandbox);

  // Gives whether it cut a boot short, whose VM is then left to clear away.
  Task<bool> stop();

 private:
  struct Variant {
    Template description;
    std::optional<Result<BootedTemplate>> outcome;
    std::string progress;
    Deadline last_used;
  };
  using Key = std::pair<TemplateId, Size>;

  Result<Template> describe(const TemplateId& id) const;
  static Task<void> run(std::shared_ptr<BuiltIns> self, std::shared_ptr<Variant> variant);
  Task<Result<BootedTemplate>> make(Variant& variant);
  Task<Result<ImageId>> install(Variant& variant);
  Task<Result<void>> make_room();
  Task<void> until_stopped();

  Host host_;
  BootedTemplate base_;
  std::vector<Template> all_;
  std::map<Key, std::shared_ptr<Variant>> variants_;
  std::map<TemplateId, ImageId> images_;
  Mutex booting_;
  size_t under_way_ = 0;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::node
