# Writes OUTPUT, which has an entry for each function that `nm NM_FLAGS LIBRARY` lists and whose name
# matches NAMES but not EXCEPT. src/loading/entries.h says what an entry is.
execute_process(COMMAND ${NM} ${NM_FLAGS} ${LIBRARY} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${OBJDUMP} --private-headers ${LIBRARY} OUTPUT_VARIABLE headers
                COMMAND_ERROR_IS_FATAL ANY)

# Skip weak symbols: they are template instances, of which each caller has its own copy.
string(REGEX MATCHALL " [TU] (${NAMES})[^\n]+" functions "${symbols}")
list(TRANSFORM functions REPLACE "^ . " "")
list(REMOVE_DUPLICATES functions)
if(EXCEPT)
  list(FILTER functions EXCLUDE REGEX "${EXCEPT}")
endif()
set(entries "")
set(count 0)
foreach(function IN LISTS functions)
  string(APPEND entries "SLUICE_ENTRY(${count}, \"${function}\")\n")
  math(EXPR count "${count} + 1")
endforeach()
list(JOIN functions "\",\n\"" names)

string(REGEX MATCHALL "NEEDED +[^\n]+" dependencies "${headers}")
list(TRANSFORM dependencies REPLACE "^NEEDED +" "")
list(JOIN dependencies "\", \"" dependencies)

file(WRITE ${OUTPUT} "#include \"loading/entries.h\"
${entries}
namespace sluice::entries {
static const char* const names[] = {\"${names}\"};
static const char* const dependencies[] = {\"${dependencies}\"};
constinit const std::span<const char* const> kNames = names;
constinit const std::span<const char* const> kDependencies = dependencies;
[[gnu::used]] void* targets[${count}];
}
")
