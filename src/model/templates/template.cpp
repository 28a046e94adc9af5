#include "model/templates/template.h"

#include <algorithm>

namespace airlock {
namespace {

constexpr size_t max_name_length = 128;
constexpr int64_t memory_step_mib = 128;
constexpr std::string_view name_letters = "abcdefghijklmnopqrstuvwxyz0123456789_-";

bool is_word(std::string_view text, std::string_view letters) {
  return !text.empty() && text.size() <= max_name_length &&
         text.find_first_not_of(letters) == std::string_view::npos;
}

}  // namespace

std::vector<Template> built_in_templates(Backend backend) {
  // Emulated vCPUs contend with each other for more than they gain.
  const uint32_t vcpus = backend == Backend::qemu_emulated ? 1 : 2;
  const auto describe = [&](std::string name, uint32_t memory_mib, Startup startup) {
    std::string id = name;
    std::erase(id, '-');
    return Template{.id = *TemplateId::parse(id),
                    .shape = {vcpus, memory_mib, 10 * 1024},
                    .name = std::move(name),
                    .largest = Size{8, 8 * 1024},
                    .setup = {.startup = std::move(startup)}};
  };
  const Startup service{"/usr/lib/airlock/start", "/usr/lib/airlock/ready", "root", "/"};
  return {describe(std::string(base_template), 1024, {}),
          describe("code-interpreter-v1", 2048, service), describe("docker", 1024, service),
          describe(std::string(browser_template), 2048, service)};
}

bool is_built_in(std::string_view name) {
  const auto all = built_in_templates(Backend::qemu_emulated);
  return std::ranges::find(all, name, &Template::name) != all.end();
}

TemplateName TemplateName::split(std::string_view text) {
  text.remove_prefix(text.find('/') + 1);
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {to_lower(text)};
  return {to_lower(text.substr(0, colon)), to_lower(text.substr(colon + 1))};
}

Result<TemplateName> TemplateName::parse(std::string_view field, std::string_view text) {
  TemplateName parsed = split(text);
  if (!is_word(parsed.name, name_letters)) {
    return fail(Code::invalid_argument,
                "{}: \"{}\" is not a name of 1 to {} letters, digits, _ and -", field,
                printable(parsed.name, 64), max_name_length);
  }
  if (parsed.tag) TRY(parse_tag(field, *parsed.tag));
  return parsed;
}

Result<std::string> parse_tag(std::string_view field, std::string_view text) {
  std::string tag = to_lower(text);
  if (is_word(tag, std::string(name_letters) + ".")) return tag;
  return fail(Code::invalid_argument,
              "{}: \"{}\" is not a tag of 1 to {} letters, digits, _, - and .", field,
              printable(text, 64), max_name_length);
}

Result<Shape> choose_shape(const Shape& own, const std::optional<Size>& largest,
                           const AskedSize& asked) {
  const Size most = largest.value_or(size_of(own));
  const int64_t vcpus = asked.cpu_count.value_or(own.vcpus);
  const int64_t memory = asked.memory_mib.value_or(own.memory_mib);
  const auto only = [](std::string_view field, uint32_t value) {
    return fail(Code::invalid_argument, "{} must be {}, as the template allows no other", field,
                value);
  };
  if (vcpus != own.vcpus && most.vcpus == own.vcpus) return only("cpuCount", own.vcpus);
  if (vcpus < 1 || vcpus > most.vcpus) {
    return fail(Code::invalid_argument, "cpuCount must be from 1 to {}", most.vcpus);
  }
  if (memory != own.memory_mib) {
    if (most.memory_mib == own.memory_mib) return only("memoryMB", own.memory_mib);
    if (memory < own.memory_mib || memory > most.memory_mib ||
        (memory % memory_step_mib != 0 && memory != most.memory_mib)) {
      return fail(Code::invalid_argument, "memoryMB must be from {} to {}, in steps of {}",
                  own.memory_mib, most.memory_mib, memory_step_mib);
    }
  }
  return Shape{static_cast<uint32_t>(vcpus), static_cast<uint32_t>(memory), own.disk_mib};
}

}  // namespace airlock
