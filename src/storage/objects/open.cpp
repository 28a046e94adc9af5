#include "storage/objects/open.h"

#include "storage/objects/folder_store.h"
#include "storage/objects/s3_store.h"

namespace airlock::storage {

Result<std::shared_ptr<ObjectStore>> open_object_store(const Settings& settings,
                                                       const Layout& layout) {
  if (settings.object_store.empty()) return open_folder_store(layout.objects());
  const auto location = parse_store_location(settings.object_store);
  if (!location) return wrap(location.error(), "object_store");
  if (const auto* folder = std::get_if<FolderLocation>(&*location)) {
    return open_folder_store(folder->path);
  }
  auto store = s3::find_bucket(std::get<S3Location>(*location), s3::own_environment)
                   .and_then([](auto bucket) { return open_s3_store(std::move(bucket)); });
  if (!store) return wrap(store.error(), "object_store");
  return store;
}

}  // namespace airlock::storage
