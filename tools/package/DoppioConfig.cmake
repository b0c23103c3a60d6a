# Doppio::doppio, for programs and for plugins.
if(NOT TARGET Doppio::doppio)
  get_filename_component(_doppio "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(Doppio::doppio SHARED IMPORTED)
  # The library may need a newer C++ runtime than the compiler's, so programs load the bundled one.
  set_target_properties(Doppio::doppio PROPERTIES
    IMPORTED_LOCATION "${_doppio}/lib/libdoppio.so"
    INTERFACE_COMPILE_FEATURES cxx_std_23
    INTERFACE_INCLUDE_DIRECTORIES "${_doppio}/include;${_doppio}/include/doppio/third_party"
    INTERFACE_LINK_LIBRARIES "${_doppio}/lib/libfmt.so.12;${_doppio}/lib/libstdc++.so.6;-pthread")
  unset(_doppio)
endif()
