# In a folder of its own, because pleach must notice a part that is linked anywhere in the project.
foreach(part IN LISTS PARTS)
  add_executable(${part} ${part}.cpp)
  target_link_libraries(${part} PRIVATE pleach::${part})
endforeach()
