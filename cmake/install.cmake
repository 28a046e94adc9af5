# `airlock` finds its helpers beside itself and its files in ../share/airlock, so any prefix will do,
# and the folders beneath it are fixed.
install(TARGETS airlock airlock-supervisor airlock-gateway airlock-guest DESTINATION bin)

# Whatever the checkout's umask was, only root may change them, and the user airlock must read them.
set(left_out PATTERN __pycache__ EXCLUDE PATTERN node_modules EXCLUDE PATTERN .* EXCLUDE)
install(DIRECTORY templates verify DESTINATION share/airlock ${left_out}
        REGEX "/(build|start|ready)$" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
                                                  GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(DIRECTORY deploy/prometheus DESTINATION share/airlock ${left_out})
install(PROGRAMS scripts/install-firecracker DESTINATION share/airlock)
install(DIRECTORY docs examples DESTINATION share/doc/airlock ${left_out})
install(FILES README.md LICENSE DESTINATION share/doc/airlock)

install(FILES deploy/completion/airlock.bash DESTINATION share/bash-completion/completions
        RENAME airlock)
install(FILES deploy/completion/airlock.fish DESTINATION share/fish/vendor_completions.d)
install(FILES deploy/completion/airlock.zsh DESTINATION share/zsh/site-functions RENAME _airlock)

# These two wait for the prefix, which `cmake --install` may be given.
install(CODE "set(unit [[${PROJECT_SOURCE_DIR}/deploy/systemd/airlock.service.in]])")
install(CODE [[
  get_filename_component(CMAKE_INSTALL_PREFIX "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
  set(top "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
  configure_file("${unit}" "${top}/lib/systemd/system/airlock.service" @ONLY
                 NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES
       "${CMAKE_INSTALL_PREFIX}/lib/systemd/system/airlock.service")

  # For `airlock uninstall`.
  set(list "")
  foreach(path IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
    file(RELATIVE_PATH path "${CMAKE_INSTALL_PREFIX}" "${path}")
    string(APPEND list "${path}\n")
  endforeach()
  file(WRITE "${top}/share/airlock/installed-files" "${list}")
]])
