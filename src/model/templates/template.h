#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/sandbox.h"
#include "model/templates/setup.h"

namespace airlock {

inline constexpr std::string_view base_template = "base";
inline constexpr std::string_view default_tag = "default";

inline constexpr std::string_view browser_template = "browser";
// What the first sandbox of a build from an image is made from: a disk with nothing on it.
inline constexpr std::string_view empty_template = "scratch";

// What can differ between the sandboxes of one template.
struct Size {
  uint32_t vcpus = 1;
  uint32_t memory_mib = 0;
  auto operator<=>(const Size&) const = default;
};

inline Size size_of(const Shape& shape) { return {shape.vcpus, shape.memory_mib}; }

struct AskedSize {
  std::optional<int64_t> cpu_count;
  std::optional<int64_t> memory_mib;

  bool is_given() const { return cpu_count || memory_mib; }
};

// What a sandbox is made from.
struct Template {
  enum class Kind { built_in, built, snapshot };

  TemplateId id;
  Shape shape;
  Kind kind = Kind::built_in;
  std::string name;             // Empty for a snapshot.
  std::optional<Size> largest;  // None: only its own size can be had.
  Environment environment;
  Setup setup;
  std::optional<BuildId> build;
  std::optional<CheckpointId> checkpoint;  // A built-in template's is the node's own affair.
};

// Those that every installation has, `base` first. Each has a recipe of its name in templates/.
std::vector<Template> built_in_templates(Backend backend);
bool is_built_in(std::string_view name);

// "team/Web:v1" is {"web", "v1"}. A project sees no templates but its own and the built-in ones,
// so a namespace says nothing.
struct TemplateName {
  static TemplateName split(std::string_view text);
  // The same, for a name that is to be stored. `field` is for the message.
  static Result<TemplateName> parse(std::string_view field, std::string_view text);

  std::string name;
  std::optional<std::string> tag;
};

// Gives it in lower case.
Result<std::string> parse_tag(std::string_view field, std::string_view text);

// The shape of a sandbox that asks for this size, or Code::invalid_argument.
Result<Shape> choose_shape(const Shape& own, const std::optional<Size>& largest,
                           const AskedSize& asked);

}  // namespace airlock
