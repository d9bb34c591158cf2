# Writes OUTPUT, a C file that holds the name and the text of each file in FOLDER.

file(GLOB files RELATIVE ${FOLDER} ${FOLDER}/*)
foreach(file ${files})
  file(READ ${FOLDER}/${file} text)
  string(REPLACE "\\" "\\\\" text "${text}")
  string(REPLACE "\"" "\\\"" text "${text}")
  # Comments and indentation would only make the library larger. Lines keep their numbers.
  string(REGEX REPLACE "//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "  +" " " text "${text}")
  string(REPLACE "\n" "\\n\"\n\"" text "${text}")
  string(APPEND names "\"${file}\",\n")
  string(APPEND texts "\"${text}\",\n")
endforeach()
file(WRITE ${OUTPUT} "const char *const cuda_file_names[] = {\n${names}0};\n"
                     "const char *const cuda_file_texts[] = {\n${texts}0};\n")
