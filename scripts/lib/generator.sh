# shellcheck shell=bash
# Shared by the checks of generated clients. Source common.sh first.

readonly GENERATOR_VERSION=7.16.0
# shellcheck disable=SC2034 # The checks print it.
readonly GENERATED_CLIENT_VERSION="OpenAPI Generator $GENERATOR_VERSION"

# Takes the document, a generator's name and its options, and writes $COMPAT_WORK/client.
# What was made from the same input is kept.
generate_client() {
    local document=$1 generator=$2 options=$3 stamp
    local jar=openapi-generator-cli-$GENERATOR_VERSION.jar client=$COMPAT_WORK/client
    stamp="$jar $generator $options $(cksum <"$document")"
    [[ $(cat "$client/stamp" 2>/dev/null) != "$stamp" ]] || return 0
    need_commands java:default-jdk-headless mvn:maven
    [[ -f $(cache_dir)/$jar ]] || (cd "$COMPAT_WORK" && mvn -q -B dependency:copy \
        "-Dartifact=org.openapitools:openapi-generator-cli:$GENERATOR_VERSION" \
        "-DoutputDirectory=$(cache_dir)" >&2)
    rm -rf "$client"
    java -Xmx512m -XX:TieredStopAtLevel=1 -jar "$(cache_dir)/$jar" generate \
        -i "$document" -g "$generator" -o "$client" --additional-properties "$options" \
        --global-property apiDocs=false,modelDocs=false,apiTests=false,modelTests=false \
        >"$COMPAT_WORK/generator.log" 2>&1 ||
        die "the generator failed: $(tail -n 30 "$COMPAT_WORK/generator.log")"
    echo "$stamp" >"$client/stamp"
}
