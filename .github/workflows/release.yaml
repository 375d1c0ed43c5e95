# Pushing a tag such as v0.2.0 publishes a signed image and a signed chart. docs/install.md says how to verify them.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
      id-token: write # Cosign signs with this workflow's identity, so there is no key to keep.
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check the version
        run: |
          version=${GITHUB_REF_NAME#v}
          expect() {
            grep --quiet --fixed-strings --line-regexp "$2" "$1" ||
              { echo "::error::The tag is $GITHUB_REF_NAME, and $1 lacks the line: $2"; exit 1; }
          }
          expect pyproject.toml "version = \"$version\""
          expect lib/pyproject.toml "version = \"$version\""
          expect lib/learnpolicy/__init__.py "__version__ = \"$version\""
          expect charts/learnpolicy/Chart.yaml "version: $version"
          expect charts/learnpolicy/Chart.yaml "appVersion: $version"
          # A registry refuses capitals, which the name of a repository may have.
          image=$(tr '[:upper:]' '[:lower:]' <<< "ghcr.io/$GITHUB_REPOSITORY")
          printf 'VERSION=%s\nIMAGE=%s\n' "$version" "$image" >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v4
      - uses: docker/setup-buildx-action@v4
      - uses: sigstore/cosign-installer@v4.1.2 # It has no tag v4.
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: image
        uses: docker/build-push-action@v7
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ env.VERSION }}
      - name: Start the image on both architectures
        env: {DIGEST: "${{ steps.image.outputs.digest }}"}
        run: |
          for platform in linux/amd64 linux/arm64; do
            docker run --rm --platform "$platform" "$IMAGE@$DIGEST" /opt/learnpolicy/busybox sh -ec \
              'learnpolicy --help; python -c "import psycopg, pymongo, learnpolicy_operator.controller.__main__"'
            docker rmi "$IMAGE@$DIGEST" # Docker keeps one architecture under a digest.
          done
      - name: Package the chart
        env: {DIGEST: "${{ steps.image.outputs.digest }}"}
        run: |
          # Not in values.yaml: `helm upgrade --reuse-values` would then keep the image of the release before.
          printf 'annotations:\n  learnpolicy.dev/image: %s\n  learnpolicy.dev/digest: %s\n' "$IMAGE" "$DIGEST" \
            >> charts/learnpolicy/Chart.yaml
          helm lint --strict charts/learnpolicy
          helm package charts/learnpolicy --destination dist
      - name: Sign and verify
        env: {DIGEST: "${{ steps.image.outputs.digest }}"}
        run: |
          chart=dist/learnpolicy-$VERSION.tgz
          signer=(--certificate-identity "$GITHUB_SERVER_URL/$GITHUB_WORKFLOW_REF"
                  --certificate-oidc-issuer https://token.actions.githubusercontent.com)
          cosign sign --yes --recursive "$IMAGE@$DIGEST"
          cosign sign-blob --yes --bundle "$chart.sigstore.json" "$chart"
          cosign verify "${signer[@]}" "$IMAGE:$VERSION"
          cosign verify-blob "${signer[@]}" --bundle "$chart.sigstore.json" "$chart"
      - name: Publish the chart
        env: {GH_TOKEN: "${{ github.token }}"}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
