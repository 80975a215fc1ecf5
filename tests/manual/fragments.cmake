# write_fragments(PAGE FOLDER): saves each block of PAGE that opens with "```cpp NAME" as
# FOLDER/<page>/NAME.inc, for the page's test to include. A file that is up to date is not touched.
function(write_fragments page folder)
  get_filename_component(stem ${page} NAME_WE)
  file(READ ${page} rest)
  while(rest MATCHES "\n```cpp ([a-z0-9_]+)\n(.*)")
    set(name ${CMAKE_MATCH_1})
    set(rest "${CMAKE_MATCH_2}")
    string(FIND "${rest}" "\n```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)
    file(CONFIGURE OUTPUT ${folder}/${stem}/${name}.inc CONTENT "@code@\n" @ONLY)
  endwhile()
endfunction()
