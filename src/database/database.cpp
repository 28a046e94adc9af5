#include "database/database.h"

#include "database/migrations.h"
#include "database/sqlite.h"

namespace airlock::database {

Task<Result<std::shared_ptr<Database>>> Database::open(std::string path) {
  auto opened = co_await offload([&]() -> Result<std::shared_ptr<Database>> {
    TRY_LET(connection, open_sqlite(path));
    TRY(migrate(*connection, schema()));
    return std::make_shared<Database>(std::move(connection));
  });
  if (!opened) co_return wrap(opened.error(), "open the database {}", path);
  co_return opened;
}

}  // namespace airlock::database
