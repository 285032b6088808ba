<?xml version="1.0"?>
<!-- Regroups a catalogue by author, into a new tree. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:key name="by-author" match="book" use="author"/>
  <xsl:template match="/library">
    <authors>
      <xsl:for-each select="book[count(. | key('by-author', author)[1]) = 1]">
        <xsl:sort select="author"/>
        <author name="{author}">
          <xsl:apply-templates select="key('by-author', author)"/>
        </author>
      </xsl:for-each>
    </authors>
  </xsl:template>
  <xsl:template match="book">
    <work label="{concat(title, ' (', @year, ')')}">
      <xsl:for-each select="chapter">
        <part start="{substring-before(., ' ')}"><xsl:copy-of select="em"/></part>
      </xsl:for-each>
    </work>
  </xsl:template>
</xsl:stylesheet>
