#include "storage/objects/open.h"

#include "storage/objects/folder_store.h"

namespace airlock::storage {

Result<std::shared_ptr<ObjectStore>> open_object_store(const Settings& settings,
                                                       const Layout& layout) {
  if (settings.object_store.empty()) return open_folder_store(layout.objects());
  const auto location = parse_store_location(settings.object_store);
  if (!location) return wrap(location.error(), "object_store");
  if (const auto* folder = std::get_if<FolderLocation>(&*location)) {
    return open_folder_store(folder->path);
  }
  return fail(Code::unsupported, "object_store: S3 is not supported yet");
}

}  // namespace airlock::storage
